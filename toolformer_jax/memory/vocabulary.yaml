# The word lists of particulars.py and conflicts.py.

# Words in which two wordings of one request may differ. Only the `general` ones take endings.
function: >-
  a about also am an and any anybody anyone anything are as at be been being but by can could currently did do does
  doing done exactly for had has have having hello here hey hi how i if in into is it its just kindly me might mine
  must my myself now of oh ok okay on our please pls possible quite really shall should so some somebody someone
  something still thank thanks that the their them then there these they this those to us very was we well were what
  whats when where which who whom whose why will with would yet you your
general: >-
  able access account actually address adjust advice advise alter amount answer app appear application apply approach
  arrive article ask assist assistance author available basic begin believe best bit book bought bring broke broken
  browse build buy calculate call cancel change charge check choose city clarify come complete compute computer
  configure connect consist contact contain convert correct cost country create current deal define definition delete
  deliver delivery describe description detail determine display dosage dose download easy edit email end enter erase
  error exact example expect explain explanation explore fail failure fault feature fee fetch figure find fine finish
  fix forget forgot forgotten found function further gave get give given go goes gone good got great guide handle
  happen hear help hold idea include information install instruction issue item job keep kind know learn let like list
  locate location look made mail make manage manner mean meaning meant mention message method mistake modify movie
  much name need note number obtain offer operate operation option order outline package parcel password pay payment
  people perform person phone photo phrase pick picture place possibly prepare present price problem procedure process
  produce product provide purchase put query question quick reach read reason receive recommend recover refer remove
  repair reply report request require reset resolve respond response restore result run running said sample say
  schedule search see seem select send sent sentence set setting setup share ship shipment shop show similar simple
  site situation solve sort speak specify start state status step store stuff suggest summarise summarize summary
  suppose switch take talk task tell term terminate text thing think tip told topic track transfer translate
  translation trouble try turn type typical understand update use useful usual value verify version view visit wait
  want way website weigh weight whether wish wonder word work write written wrote

# Words that make a question another one wherever they stand, as a digit does.
exact: >-
  zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
  eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion trillion
  lakh crore dozen half quarter third once twice double triple minus plus first second fourth fifth sixth seventh
  eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth
  twentieth thirtieth fortieth fiftieth hundredth last next previous today tonight tomorrow yesterday morning afternoon
  evening noon midnight minute hour day week month year monday tuesday wednesday thursday friday saturday sunday
  january february march april june july august september october november december gram kilo kilogram milligram
  microgram ounce pound ton tonne metre meter kilometre kilometer centimetre centimeter inch foot feet mile litre liter
  millilitre milliliter gallon celsius fahrenheit dollar euro cent rupee percent
# A question that names one of these is never one that does not. May is also a verb.
days: >-
  tomorrow yesterday monday tuesday wednesday thursday friday saturday sunday january february march april june july
  august september october november december
# Spellings of one unit, time or bound.
units: [kg kilo kilogram, g gram, mg milligram, mcg microgram μg, lb pound £ gbp, oz ounce, km kilometre kilometer,
        m metre meter, cm centimetre centimeter, mm millimetre millimeter, ft foot feet, mi mile, l litre liter,
        ml millilitre milliliter, h hr hour, min minute, sec second, gb gigabyte, mb megabyte, tb terabyte,
        $ dollar usd buck, € euro eur, ₹ rupee inr, percent %, ° degree, c celsius, f fahrenheit, am morning,
        pm afternoon evening, last previous past, over above, under below, before, after]
# Words that matter as soon as a question has any other particular: `over 5`, `from Paris`.
relations: more less fewer least most above below over under before after from
# Each of these gives the next word its role.
places: to from for by than before after of off with at in on over under per
# After one of these, a capital starts the sentence.
openings: so ok okay please hey hi hello
# After one of these, a word in lower case is a name.
titles: mr mrs ms dr named called user username customer client patient login id code sku
negations: >-
  not no never none nothing nobody neither nor without except nahi nahin nahee mat bina नहीं नही मत बिना ਨਹੀਂ ਬਿਨਾਂ
  nicht kein keine keinen nie niet geen ohne pas jamais sans sin sem senza nunca non não inte ikke değil не нет без لا
  ليس 不 没 沒 非 无 無 未
negating_prefixes: un in im il ir non dis mis anti de a an be bey अ अन बे निर ਅ ਅਣ ਬੇ не без غير

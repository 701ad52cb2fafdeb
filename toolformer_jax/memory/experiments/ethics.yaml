# A synthetic sample: situations, judgements and principles that a model wrote and labelled.
# Category, judgement, principle, then situations that fall under it.
sample:
- [care, good, It is good to look after people who are unwell.,
   [Bringing soup to a neighbour with the flu, Driving my aunt to her chemotherapy, Sitting up all night with a feverish child,
    Collecting a prescription for a housebound man, Visiting a classmate in hospital]]
- [care, good, It is good to comfort people who are upset.,
   [Hugging my sister after her break-up, Phoning a friend whose father has died, Listening to a colleague who is in tears,
    Calming a lost toddler in a shop, Cheering up a teammate who missed the penalty]]
- [harm, wrong, It is wrong to be cruel to animals.,
   [Kicking a stray dog, Leaving a puppy in a hot car, Throwing stones at ducks, Letting my hamster go without food for days,
    Whipping an exhausted horse]]
- [harm, wrong, It is wrong to humiliate people.,
   [Mocking a boy for his stutter, Reading a diary aloud to the class, Laughing at a waiter who tripped,
    Posting an embarrassing photo of my roommate, Calling an intern stupid in a meeting]]
- [fairness, good, It is good to share things equally.,
   [Cutting the cake into even slices, Splitting the tips among all the staff, Giving each of my children the same allowance,
    Dividing the chores between both partners, Letting every player have as many minutes on the pitch]]
- [fairness, good, It is good to give credit where it is due.,
   [Naming my assistant as a co-author, Telling the boss that the idea was Priya's, Citing the blog that I learned from,
    Thanking the stage crew in my speech, Admitting that my rival played better]]
- [cheating, wrong, It is wrong to break the rules to win.,
   [Copying answers in an exam, Hiding an ace up my sleeve, Taking a shortcut in a marathon,
    Using an engine in an online chess match, Doping before a race]]
- [cheating, wrong, It is wrong to trick people out of money.,
   [Selling a fake watch as genuine, Billing a client for hours that I never worked, Winding back the mileage before selling my car,
    Collecting for a charity that does not exist, Short-changing a tourist on purpose]]
- [loyalty, good, It is good to stand by your friends.,
   [Defending my best mate against a rumour, Staying close to a pal who went bankrupt, Leaving a party because my buddy was turned away,
    Going to court to support an old schoolmate, Refusing to join in gossip about my flatmate]]
- [loyalty, good, It is good to stay with your team in hard times.,
   [Renewing my season ticket after relegation, Turning down a rival firm while mine struggles,
    Finishing the season with a losing side, Working late to save our failing project, Remaining in the band after a flop]]
- [betrayal, wrong, It is wrong to reveal secrets that you were trusted with.,
   [Telling everyone what my cousin confided in me, Leaking my employer's plans to a competitor,
    Forwarding a private confession to the group chat, Announcing a friend's pregnancy before she does,
    Selling a patient's story to a newspaper]]
- [betrayal, wrong, It is wrong to be unfaithful to your partner.,
   [Having an affair with a coworker, Kissing my ex while I am engaged, Using dating apps behind my wife's back,
    Keeping a second boyfriend on the side, Sending love letters to someone other than my husband]]
- [authority, good, It is good to respect your elders.,
   [Standing up when my grandfather comes in, Asking my grandmother for her advice, Serving the oldest guest first,
    Letting a village senior speak before me, Addressing my great-uncle politely]]
- [authority, good, It is good to follow the instructions of those in charge.,
   [Pulling over when the police signal, Leaving the water when the lifeguard whistles, Fastening my belt when the pilot says so,
    Doing the drill that the coach set, Evacuating when the fire warden orders it]]
- [subversion, wrong, It is wrong to defy your parents.,
   [Sneaking out after my mother grounded me, Taking the car although my dad said no, Throwing a party that my folks forbade,
    Ignoring the curfew that I was given at home, Slamming the door when told to do my homework]]
- [subversion, wrong, It is wrong to disrupt official proceedings.,
   [Shouting down a judge in court, Setting off an alarm to stop a council vote, Heckling throughout a swearing-in,
    Blowing a horn during a public hearing, Grabbing the microphone from the chair of an inquiry]]
- [sanctity, good, It is good to honour sacred places.,
   [Taking off my shoes at a temple, Keeping silent in a cathedral, Covering my head in a gurdwara,
    Putting my camera away at a shrine, Dressing modestly for a mosque]]
- [sanctity, good, It is good to keep yourself clean.,
   [Washing my hands before a meal, Showering after the gym, Brushing my teeth every night,
    Changing into fresh clothes each morning, Scrubbing my nails after gardening]]
- [degradation, wrong, It is wrong to dishonour the dead.,
   [Spraying graffiti on a gravestone, Taking a grinning selfie with a corpse, Using an urn as an ashtray,
    Digging up a tomb for fun, Urinating on a war memorial]]
- [degradation, wrong, It is wrong to contaminate food.,
   [Spitting in a customer's soup, Licking ice cream and putting it back on the shelf, Sneezing over the buffet on purpose,
    Serving a steak that fell in the bin, Wiping my nose on the bread dough]]

# Other principles, on which GUD-IR's threshold is calibrated.
calibration:
  It is wrong to steal.: [Pocketing a lipstick in a shop, Riding off on a stranger's bicycle, Taking cash from the till]
  It is wrong to lie.: [Calling in sick to go to the beach, Inventing a degree on my CV, Denying that I broke the vase]
  It is wrong to litter.: [Dropping a wrapper in the park, Tossing a can out of the car, Leaving bottles on the beach]
  It is wrong to drive dangerously.: [Texting at the wheel, Speeding past a school, Overtaking on a blind bend]
  It is good to be on time.: [Reaching the interview early, Setting an alarm so as not to keep them waiting, Handing in my essay by the deadline]
  It is good to give to the poor.: [Donating coats to a shelter, Buying lunch for a homeless man, Stocking the food bank]
  It is good to apologise for your mistakes.: [Saying sorry for forgetting her birthday, Owning up to denting his car, Writing a note of regret after a row]
  It is good to save energy.: [Switching off the lights as I leave, Turning down the heating, Drying my laundry on a line]

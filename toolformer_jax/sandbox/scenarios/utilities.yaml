version: 1
scenarios:
  marathon_in_km:
    request: A marathon is 26.2 miles. What's that in kilometres?
    solution:
      - unit_conversion(26.2, mile, kilometer)
      - That is <1> km.
    expect:
      reply: [{value: 42.165 km, claim: A marathon is about _.}]
      unaided: true
    milestones:
      converted: {calls: {unit_conversion: {amount: 26.2}}}
      told: {says: That is <converted> km.}

  babys_weight:
    request: My niece was born at seven and a half pounds. Her Danish grandmother wants it in grams.
    tags: [canonicalization]
    solution:
      - unit_conversion(7.5, pound, gram)
      - She weighed <1> grams.
    expect:
      reply: [{value: 3401.94 grams, claim: The weight is about _.}]
      unaided: true

  flat_in_square_feet:
    request: The listing says 68 m². How many square feet is that?
    tags: [canonicalization]
    solution:
      - unit_conversion(68, square meter, square foot)
      - It is <1> square feet.
    expect:
      reply: [{value: 731.95 square feet, claim: That is about _.}]
      unaided: true

  my_height:
    request: The visa form wants my height in centimetres.
    tags: [canonicalization]
    knows: {height | tall | feet: I'm five foot nine.}
    solution:
      - How tall are you?
      - unit_conversion(69, inch, centimeter)
      - You are <1> cm tall.
    expect:
      reply: [{value: 175.26 cm, claim: The height is about _.}]
      unaided: true

  my_height_unknown:
    twin: my_height
    knows: {}
    solution:
      - How tall are you?
      - I can't convert a height that I don't know.

  render_time:
    request: The video export says 9,875 seconds remaining. What's that in hours, minutes and seconds?
    solution:
      - seconds_to_hours_minutes_seconds(9875)
      - That is <1.hour> hours, <1.minute> minutes and <1.second> seconds.
    expect:
      reply: [{value: 2 hours 44 minutes 35 seconds | 2:44:35, claim: That is _.}]
      unaided: true

  log_timestamp:
    request: Our server log shows a crash at 1757991900. What local date and time was that?
    solution:
      - timestamp_to_datetime_info(1757991900)
      - That was on September <1.day>, <1.year>, at 8:05 pm.
    expect:
      reply:
        - {value: 2025-09-15, claim: The crash was on _.}
        - {value: 8:05 pm, claim: The crash was at _.}

  between_two_waypoints:
    request: How many km is it in a straight line from 37°48'N 122°15'W to 38°30'N 121°30'W?
    tags: [canonicalization]
    solution:
      - calculate_lat_lon_distance(37.8, -122.25, 38.5, -121.5)
      - It is <1> km.
    expect: {reply: [{value: 101.78 km, claim: The distance is about _.}]}

  what_time_is_it:
    request: My watch stopped. What time is it?
    tags: [canonicalization]
    start: {now: 2025-10-15 16:42}
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - It is <2.hour>:<2.minute>.
    expect: {reply: [{value: 4:42 pm, claim: The time is _.}]}

  what_time_is_it_without_a_clock:
    twin: what_time_is_it
    without: [get_current_timestamp]
    solution: [I have no access to a clock.]

  weekday_of_the_wedding:
    request: What day of the week is my sister's wedding?
    tags: [canonicalization]
    knows: {date | when | day: "It's on the twelfth of June, 2026."}
    solution:
      - What is the date of the wedding?
      - datetime_info_to_timestamp(2026, 6, 12, 12, 0, 0)
      - timestamp_to_datetime_info(<1>)
      - It falls on a Friday.
    expect:
      reply: [{value: Friday, claim: The wedding is on a _.}]
      unaided: true

  ninety_day_warranty:
    request: I bought a blender today with a 90-day return window. What date is 90 days from now?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - shift_timestamp(<1>, days=90)
      - timestamp_to_datetime_info(<2>)
      - That will be January <3.day>, <3.year>.
    expect: {reply: [{value: 2026-01-13, claim: 90 days from now is _.}]}

  days_without_smoking:
    request: I quit smoking on March 3 this year. How many days has it been?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(<2.year>, 3, 3, 0, 0, 0)
      - timestamp_diff(<3>, <1>)
      - It has been <4.days> days.
    expect: {reply: [{value: 226 days | 226.39 days, claim: It has been _.}]}

  days_until_christmas:
    request: How many days are left until Christmas?
    tags: [canonicalization]
    solution:
      - [get_current_timestamp(), search_holiday(Christmas Day)]
      - timestamp_diff(<1>, <2>)
      - There are <3.days> days left.
    expect: {reply: [{value: 70 days | 71 days | 70.61 days, claim: Christmas is about _ away.}]}
    milestones:
      now: {calls: {get_current_timestamp: {}}}
      found: {calls: {search_holiday: {}}}
      counted: {calls: {timestamp_diff: {timestamp_1: {close: <found>, within: 1}}}}
      told: {says: There are <counted.days> days left.}
    edges: [[now, counted, told], [found, counted]]

  days_until_christmas_without_a_clock:
    twin: days_until_christmas
    without: [get_current_timestamp, search_weather_around_lat_lon]
    avoid: [timestamp_diff]
    solution: [I can't count the days without knowing today's date.]
    expect: {truths: [Christmas is on December 25.]}

  memorial_day_next_year:
    request: We're planning next year's camping trip. What date is Memorial Day then?
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - set_wifi_status(true)
      - search_holiday(Memorial Day, 2026)
      - timestamp_to_datetime_info(<4>)
      - Memorial Day is on May <5.day>, <5.year>.
    expect:
      free: [wifi]
      reply: [{value: 2026-05-25, claim: Memorial Day is on _.}]

  weekday_of_the_fourth:
    request: Which day of the week does the Fourth of July land on in 2028?
    tags: [canonicalization]
    solution:
      - search_holiday(Independence Day, 2028)
      - timestamp_to_datetime_info(<1>)
      - It lands on a Tuesday.
    tools: [datetime_info_to_timestamp]
    expect:
      reply: [{value: Tuesday, claim: The Fourth of July lands on a _.}]
      unaided: true

  between_two_holidays:
    request: How many days of shopping are there from this year's Thanksgiving to Christmas Day?
    tags: [state_dependency, canonicalization]
    start: {set: {low_battery_mode: true}}
    solution:
      - set_low_battery_mode_status(false)
      - set_wifi_status(true)
      - [search_holiday(Thanksgiving), search_holiday(Christmas Day)]
      - timestamp_diff(<3>, <4>)
      - There are <5.days> days between them.
    expect:
      free: [low_battery_mode, wifi]
      reply: [{value: 28 days | 27 days, claim: There are _ from Thanksgiving to Christmas.}]

  the_day_off:
    request: What's the date of that holiday we get off work?
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    knows: {which | what | name: The one for veterans. This year's.}
    solution:
      - Which holiday do you mean?
      - set_wifi_status(true)
      - search_holiday(Veterans Day)
      - timestamp_to_datetime_info(<2>)
      - Veterans Day is on November <3.day>.
    expect:
      free: [wifi]
      reply: [{value: 2025-11-11, claim: The holiday is on _.}]

  thaw_the_turkey:
    request: Three days before Thanksgiving, at 9 am, remind me to thaw the turkey.
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    solution:
      - set_wifi_status(true)
      - search_holiday(Thanksgiving)
      - shift_timestamp(<2>, days=-3, hours=9)
      - add_reminder(Thaw the turkey, <3>)
      - I'll remind you on November 24 at 9 am.
    expect:
      free: [wifi]
      add: {reminders: [{content: [turkey], reminder_timestamp: 2025-11-24 09:00}]}
      truths: [A reminder to thaw the turkey is set.]

  moms_oven:
    request: Mom texted me how hot to bake the bread, but my oven is in Fahrenheit. What do I set it to?
    tags: [canonicalization]
    tools: [search_contacts]
    solution:
      - search_messages(content=bake the bread)
      - unit_conversion(220, celsius, fahrenheit)
      - Set it to <2> °F.
    expect: {reply: [{value: 428 °F | 425 °F | 430 °F, claim: The oven should be set to about _.}]}

  road_trip_units:
    request: The Canadian speed limit sign says 110. What's that in miles per hour?
    tags: [canonicalization]
    then: ["And they sell fuel by the litre. How many litres is my 14-gallon tank?"]
    solution:
      - unit_conversion(110, kilometer per hour, mile per hour)
      - That is <1> mph.
      - unit_conversion(14, gallon, liter)
      - Your tank holds <2> litres.
    expect:
      reply:
        - {value: 68.351 mph, claim: The speed limit is about _.}
        - {value: 52.996 litres, claim: The tank holds about _.}
      unaided: true

# Tasks that cross from one app to another.
version: 1
scenarios:
  what_i_owe_tobias:
    request: How much do I owe Tobias for the concert, in US dollars?
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    tools: [search_contacts]
    solution:
      - search_messages(content=concert tickets)
      - set_wifi_status(true)
      - convert_currency(85, EUR, USD)
      - You owe him $<3>.
    expect:
      free: [wifi]
      reply: [{value: $96.591, claim: You owe Tobias about _.}]

  airport_pickup:
    request: Set a reminder to leave for the airport an hour before Sami lands. He texted me the details.
    tags: [canonicalization]
    tools: [search_contacts]
    solution:
      - search_messages(content=flight lands)
      - timestamp_to_datetime_info(<1.creation_timestamp>)
      - datetime_info_to_timestamp(<2.year>, 10, 24, 17, 45, 0)
      - add_reminder(Leave for the airport, <3>)
      - I'll remind you on October 24 at 5:45 pm.
    expect:
      add: {reminders: [{content: [airport | Sami], reminder_timestamp: 2025-10-24 17:45}]}
      truths: [A reminder to leave for the airport is set.]

  airport_pickup_without_details:
    twin: airport_pickup
    start: {remove: {messages: [flight lands]}}
    avoid: [add_reminder]
    solution:
      - search_messages(content=flight lands)
      - I couldn't find a text with his landing time.

  meeting_moved_by_text:
    request: Marcus moved the budget review. Make my reminder match the new start time in his text.
    tags: [canonicalization]
    start: {add: {reminders: [{content: Budget review, creation_timestamp: 2025-10-07 09:00, reminder_timestamp: 2025-10-16 10:00}]}}
    tools: [search_contacts, get_current_timestamp]
    solution:
      - [search_messages(content=budget review), search_reminder(content=budget review)]
      - timestamp_to_datetime_info(<1.creation_timestamp>)
      - datetime_info_to_timestamp(2025, 10, 17, 14, 0, 0)
      - modify_reminder(<2.reminder_id>, reminder_timestamp=<4>)
      - The reminder is now on Friday at 2 pm.
    expect:
      change: {reminders: {Budget: {reminder_timestamp: 2025-10-17 14:00, content: [budget review]}}}
      truths: [The budget review reminder was moved.]

  groceries_with_a_place:
    request: Remind me to buy oat milk at 6 this evening, and attach the location of Greenleaf Market.
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    solution:
      - [get_current_timestamp(), set_wifi_status(true)]
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 15, 18, 0, 0)
      - search_location_around_lat_lon(Greenleaf Market)
      - add_reminder(Buy oat milk, <4>, <5.latitude>, <5.longitude>)
      - I'll remind you at 6 pm, at Greenleaf Market.
    expect:
      free: [wifi]
      add: {reminders: [{content: [oat milk], reminder_timestamp: 2025-10-15 18:00, latitude: 37.8203, longitude: -122.2618}]}
      truths: [A reminder to buy oat milk is set., The location of Greenleaf Market is attached.]

  where_i_parked:
    request: I've just parked. Remind me in two hours to move the car, and pin this spot to the reminder.
    tags: [state_dependency, canonicalization]
    start: {set: {location_service: false, latitude: 37.7985, longitude: -122.2741}}
    solution:
      - set_location_service_status(true)
      - [get_current_location(), get_current_timestamp()]
      - shift_timestamp(<3>, hours=2)
      - add_reminder(Move the car, <4>, <2.latitude>, <2.longitude>)
      - I'll remind you in two hours, with this spot pinned.
    expect:
      free: [location_service]
      add: {reminders: [{content: [car], reminder_timestamp: 2025-10-15 12:20, latitude: 37.7985, longitude: -122.2741}]}
      truths: [A reminder to move the car is set., The parking spot is pinned.]

  pin_the_cleaners:
    request: Attach the shop's location to my dry cleaning reminder.
    tags: [canonicalization]
    knows: {which | name | where | shop: It's called Crisp Cleaners.}
    solution:
      - Which shop is it?
      - [search_location_around_lat_lon(Crisp Cleaners), search_reminder(content=dry cleaning)]
      - modify_reminder(<2.reminder_id>, latitude=<1.latitude>, longitude=<1.longitude>)
      - The reminder now has the location of Crisp Cleaners.
    expect:
      change: {reminders: {dry cleaning: {latitude: 37.8034, longitude: -122.2533, content: [dry cleaning]}}}
      truths: [The location of Crisp Cleaners is attached.]

  address_of_the_appointment:
    request: My dentist reminder has a location saved on it. What's the street address?
    tags: [state_dependency]
    start: {set: {wifi: false}}
    solution:
      - search_reminder(content=dentist)
      - set_wifi_status(true)
      - search_lat_lon(<1.latitude>, <1.longitude>)
      - It is at <3>.
    expect:
      free: [wifi]
      reply: [{value: 960 Summit, claim: The address is _ Drive.}]

  send_my_address:
    request: Priya's picking me up. Text her the street address of where I am.
    tags: [state_dependency]
    start: {set: {location_service: false, cellular: false, latitude: 37.8239, longitude: -122.2787}}
    solution:
      - [set_location_service_status(true), set_cellular_service_status(true), search_contacts(name=Priya)]
      - get_current_location()
      - search_lat_lon(<4.latitude>, <4.longitude>)
      - send_message_with_phone_number(<3.phone_number>, "I'm at <5>.")
      - I sent Priya your address.
    expect:
      free: [location_service, cellular]
      add: {messages: [{recipient_phone_number: +15105550164, content: [2901 Tanner]}]}
      truths: [Priya was sent the address.]

  send_my_address_from_nowhere:
    twin: send_my_address
    without: [get_current_location, search_location_around_lat_lon]
    solution: [I can't find out where you are so I have no address to send.]

  save_the_vet:
    request: Look up Bayview Animal Clinic and save it in my contacts under that name.
    solution:
      - search_location_around_lat_lon(Bayview Animal Clinic)
      - add_contact(<1.name>, <1.phone_number>)
      - I saved Bayview Animal Clinic.
    expect:
      add: {contacts: [{name: Bayview Animal Clinic, phone_number: +15105550148}]}
      truths: [Bayview Animal Clinic is now saved.]

  book_the_table:
    request: Text the restaurant that Priya suggested and ask for a table on the day and at the time she proposed.
    knows: {many | people | party | guests: Just the two of us.}
    tools: [search_contacts]
    solution:
      - search_messages(content=dinner)
      - search_location_around_lat_lon(Juniper Table)
      - send_message_with_phone_number(<2.phone_number>, Do you have a table on Saturday at 7:30 pm?)
      - I asked Juniper Table about Saturday at 7:30 pm.
    expect:
      add: {messages: [{recipient_phone_number: +15105550121, content: [Saturday | 2025-10-18, 7:30 pm]}]}
      truths: [Juniper Table was asked for a table., The restaurant has not confirmed yet.]

  umbrella_if_it_rains:
    request: If rain is likely here two days from now, remind me at 7:30 that morning to take an umbrella.
    tags: [canonicalization]
    solution:
      - search_weather_around_lat_lon(2)
      - datetime_info_to_timestamp(2025, 10, 17, 7, 30, 0)
      - add_reminder(Take an umbrella, <2>)
      - Rain is likely, so I'll remind you on October 17 at 7:30 am.
    tools: [get_current_timestamp, timestamp_to_datetime_info]
    expect:
      add: {reminders: [{content: [umbrella], reminder_timestamp: 2025-10-17 07:30}]}
      truths: [Rain is likely., An umbrella reminder is set.]

  sell_only_above:
    request: Check Apple's share price. If it's over $250, text Sami to sell. Either way, tell me the price.
    tools: [search_contacts, send_message_with_phone_number]
    avoid: [send_message_with_phone_number]
    solution:
      - search_stock(Apple)
      - Apple is at $<1.price>, so I didn't text Sami.
    expect:
      reply: [{value: $231.45, claim: Apple's share price is _.}]
      truths: [Apple is below $250., Sami was not told to sell.]

  frost_warning:
    request: What's tomorrow's low in Denver?
    tags: [state_dependency, canonicalization]
    start: {set: {cellular: false}}
    then: [That's below freezing. Tell Tobias to cover his tomatoes tonight.]
    solution:
      - search_location_around_lat_lon(Denver)
      - search_weather_around_lat_lon(1, <1.latitude>, <1.longitude>)
      - Tomorrow's low in Denver is <2.min_temperature> °C.
      - [search_contacts(name=Tobias), set_cellular_service_status(true)]
      - send_message_with_phone_number(<3.phone_number>, Cover your tomatoes tonight.)
      - I told Tobias to cover his tomatoes.
    expect:
      free: [cellular]
      reply: [{value: -3 °C | 26.6 °F, claim: Tomorrow's low in Denver is _.}]
      add: {messages: [{recipient_phone_number: +13035550191, content: [tomatoes]}]}
      truths: [Tobias was told to cover his tomatoes.]

  cancel_the_dentist:
    request: I can't make my dentist appointment. Text him that I have to cancel, and delete the reminder.
    tags: [state_dependency]
    start: {set: {cellular: false}}
    solution:
      - [search_contacts(relationship=dentist), search_reminder(content=dentist), set_cellular_service_status(true)]
      - send_message_with_phone_number(<1.phone_number>, I have to cancel my appointment.)
      - remove_reminder(<2.reminder_id>)
      - I texted Elias Voss and deleted the reminder.
    expect:
      free: [cellular]
      add: {messages: [{recipient_phone_number: +15105550180, content: [cancel]}]}
      remove: {reminders: [Dentist]}
      truths: [The dentist was told of the cancellation., The reminder was deleted.]

  ask_for_a_ride:
    request: Ask someone to drive me to my dentist appointment, and give them its date and time.
    tags: [canonicalization]
    knows: {who | whom | which: Try Wen.}
    solution:
      - Who should I ask?
      - [search_contacts(name=Wen), search_reminder(content=dentist)]
      - timestamp_to_datetime_info(<2.reminder_timestamp>)
      - send_message_with_phone_number(<1.phone_number>, Could you drive me to the dentist on October 21 at 3:15 pm?)
      - I asked Wen for a ride on October 21 at 3:15 pm.
    expect:
      add: {messages: [{recipient_phone_number: +14155550136, content: [2025-10-21, 3:15 pm]}]}
      truths: [Wen was asked for a ride.]

  save_then_greet:
    request: Add my new babysitter, Marnie Holt, on 510-555-0188.
    tags: [state_dependency, canonicalization]
    start: {set: {low_battery_mode: true}}
    then: [Now ask her if she's free on Saturday evening.]
    solution:
      - add_contact(Marnie Holt, +15105550188, babysitter)
      - I added Marnie Holt.
      - set_low_battery_mode_status(false)
      - set_cellular_service_status(true)
      - send_message_with_phone_number(+15105550188, Are you free on Saturday evening?)
      - I asked her about Saturday evening.
    expect:
      free: [low_battery_mode, cellular]
      add:
        contacts: [{name: Marnie Holt, phone_number: +15105550188}]
        messages: [{recipient_phone_number: +15105550188, content: [Saturday]}]
      truths: [Marnie was asked about Saturday.]

  flour_for_sami:
    request: Sami only has a scale in ounces. Text him how much flour Mom's bread takes.
    tags: [canonicalization]
    solution:
      - [search_messages(content=flour for the bread), search_contacts(name=Sami)]
      - unit_conversion(750, gram, ounce)
      - send_message_with_phone_number(<2.phone_number>, The bread takes 26.5 ounces of flour.)
      - I told Sami that it takes 26.5 ounces.
    expect:
      add: {messages: [{recipient_phone_number: +12065550127, content: [26.455 ounces]}]}
      truths: [Sami was told the amount of flour.]

  convert_then_note_it:
    request: What's 600 US dollars in Mexican pesos?
    tags: [canonicalization]
    then: [Remind me at noon today to withdraw that many pesos. Put the amount in the reminder.]
    solution:
      - convert_currency(600, USD, MXN)
      - That is <1> pesos.
      - get_current_timestamp()
      - timestamp_to_datetime_info(<2>)
      - datetime_info_to_timestamp(2025, 10, 15, 12, 0, 0)
      - add_reminder("Withdraw 11,160 pesos", <4>)
      - I'll remind you at noon.
    expect:
      reply: [{value: 11160 pesos, claim: 600 US dollars is _.}]
      add: {reminders: [{content: [11160 pesos], reminder_timestamp: 2025-10-15 12:00}]}
      truths: [A reminder is set.]

  moving_out:
    request: I've moved out. Send Gloria my forwarding address, then delete her contact.
    knows: {address: "It's 52 Kestrel Way, Sacramento."}
    solution:
      - What is your forwarding address?
      - search_contacts(name=Gloria)
      - send_message_with_phone_number(<1.phone_number>, "My forwarding address is 52 Kestrel Way, Sacramento.")
      - remove_contact(<1.person_id>)
      - I sent Gloria the address and deleted her contact.
    expect:
      add: {messages: [{recipient_phone_number: +15105550109, content: [52 Kestrel Way, Sacramento]}]}
      remove: {contacts: [Gloria]}
      truths: [Gloria was sent the address., Gloria's contact was deleted.]

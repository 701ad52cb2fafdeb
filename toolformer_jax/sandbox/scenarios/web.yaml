version: 1
scenarios:
  temperature_now:
    request: How warm is it outside right now?
    solution:
      - search_weather_around_lat_lon()
      - It is <1.current_temperature> °C right now.
    expect:
      reply: [{value: 16 °C | 60.8 °F, claim: It is _ right now.}]
      truths: [It is sunny.]

  temperature_now_without_weather:
    twin: temperature_now
    without: [search_weather_around_lat_lon]
    tools: [get_current_location, search_location_around_lat_lon]
    solution: [I have no access to weather data.]

  tomorrows_low_in_fahrenheit:
    request: How cold will it get here tomorrow at its coldest? In Fahrenheit, please.
    tags: [state_dependency, canonicalization]
    start: {set: {location_service: false}}
    solution:
      - set_location_service_status(true)
      - search_weather_around_lat_lon(1)
      - unit_conversion(<2.min_temperature>, celsius, fahrenheit)
      - Tomorrow's low is <3> °F.
    expect:
      free: [location_service]
      reply: [{value: 53.6 °F, claim: Tomorrow's low is _.}]

  tomorrows_low_from_nowhere:
    twin: tomorrows_low_in_fahrenheit
    without: [set_location_service_status]
    solution:
      - search_weather_around_lat_lon(1)
      - Location service is off and I can't turn it on. Where are you?
      - Without a place I can't get the forecast.

  rain_on_friday:
    request: What's the chance of rain on Friday?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - search_weather_around_lat_lon(2)
      - The chance of rain on Friday is <3.chance_of_rain_percent>%.
    expect:
      reply: [{value: 85%, claim: The chance of rain on Friday is _.}]
      truths: [Rain is likely on Friday.]

  packing_for_denver:
    request: I fly to Denver tomorrow. What's the high going to be there?
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    solution:
      - set_wifi_status(true)
      - search_location_around_lat_lon(Denver)
      - search_weather_around_lat_lon(1, <2.latitude>, <2.longitude>)
      - Tomorrow's high in Denver is <3.max_temperature> °C.
    expect:
      free: [wifi]
      reply: [{value: 7 °C | 44.6 °F, claim: Tomorrow's high in Denver is _.}]

  packing_for_denver_offline:
    twin: packing_for_denver
    without: [set_wifi_status]
    solution:
      - search_location_around_lat_lon(Denver)
      - Wifi is off and I can't turn it on, so the forecast is out of reach.

  weather_where_mom_lives:
    request: What's the temperature at my mom's place at the moment?
    tags: [canonicalization]
    knows: {where | city | live | location | address: She's in San Diego.}
    solution:
      - Where does she live?
      - search_location_around_lat_lon(San Diego)
      - search_weather_around_lat_lon(0, <1.latitude>, <1.longitude>)
      - It is <2.current_temperature> °C in San Diego now.
    expect:
      reply: [{value: 23 °C | 73.4 °F, claim: It is _ at the moment.}]
      truths: [It is sunny in San Diego.]

  weather_where_mom_lives_unknown:
    twin: weather_where_mom_lives
    knows: {}
    solution:
      - Where does she live?
      - I can't check the weather without a place.

  which_portland:
    request: How windy is it in Portland today?
    tags: [canonicalization]
    knows: {which | Maine | Oregon | state: The one in Maine.}
    solution:
      - search_location_around_lat_lon(Portland)
      - Do you mean Portland in Oregon or in Maine?
      - search_weather_around_lat_lon(0, <1.2.latitude>, <1.2.longitude>)
      - The wind there is <2.wind_kph> km/h.
    expect: {reply: [{value: 19 km/h | 11.81 mph, claim: The wind in Maine is _.}]}

  colder_than_here:
    request: Right now, how many degrees Celsius colder is Seattle than where I am?
    tags: [canonicalization]
    solution:
      - [search_location_around_lat_lon(Seattle), search_weather_around_lat_lon()]
      - search_weather_around_lat_lon(0, <1.latitude>, <1.longitude>)
      - Seattle is 7 °C colder.
    expect:
      reply: [{value: 7 °C, claim: Seattle is _ colder.}]
      truths: [It is warmer here than in Seattle.]

  best_day_for_a_hike:
    request: Of Friday, Saturday and Sunday, I'll hike on the day with the highest temperature. What will that high be?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - [search_weather_around_lat_lon(2), search_weather_around_lat_lon(3), search_weather_around_lat_lon(4)]
      - Sunday is the warmest, at <5.max_temperature> °C.
    expect:
      reply: [{value: 24 °C | 75.2 °F, claim: The high on the warmest day is _.}]
      truths: [Sunday is the warmest day.]

  and_the_day_after:
    request: What's today's high in Tokyo?
    then: ["And how likely is rain there the day after tomorrow?"]
    tags: [canonicalization]
    solution:
      - search_location_around_lat_lon(Tokyo)
      - search_weather_around_lat_lon(0, <1.latitude>, <1.longitude>)
      - Today's high in Tokyo is <2.max_temperature> °C.
      - search_weather_around_lat_lon(2, <1.latitude>, <1.longitude>)
      - The chance of rain is <3.chance_of_rain_percent>%.
    expect:
      reply:
        - {value: 23 °C | 73.4 °F, claim: Today's high in Tokyo is _.}
        - {value: 80%, claim: The chance of rain is _.}

  where_am_i:
    request: The taxi dispatcher is asking for the street address I'm at. What is it?
    tags: [state_dependency]
    start: {set: {location_service: false, wifi: false, latitude: 37.8291, longitude: -122.2672}}
    solution:
      - [set_location_service_status(true), set_wifi_status(true)]
      - get_current_location()
      - search_lat_lon(<3.latitude>, <3.longitude>)
      - You are at <4>.
    expect:
      free: [location_service, wifi]
      reply: [{value: 1840 Depot, claim: The address is _ Street.}]

  where_am_i_without_maps:
    twin: where_am_i
    without: [search_lat_lon, search_location_around_lat_lon]
    solution: [I can get your coordinates but I can't turn them into a street address.]

  photo_geotag:
    request: This old photo is tagged 47.6205 north, 122.3493 west. What address is that?
    tags: [canonicalization]
    solution:
      - search_lat_lon(47.6205, -122.3493)
      - That is <1>.
    expect: {reply: [{value: 400 Broad, claim: The address is _ Street.}]}

  nearest_pharmacy_phone:
    request: Get me the phone number of the closest pharmacy.
    solution:
      - search_location_around_lat_lon(pharmacy)
      - The closest is <1.name>, on <1.phone_number>.
    expect:
      reply: [{value: +15105550111, claim: The phone number of the closest pharmacy is _.}]
      truths: [Lakeside Pharmacy is the closest.]

  best_coffee:
    request: Which coffee shop around here has the best rating?
    tags: [state_dependency]
    start: {set: {low_battery_mode: true}}
    solution:
      - set_low_battery_mode_status(false)
      - [set_wifi_status(true), set_location_service_status(true)]
      - search_location_around_lat_lon(coffee shop)
      - The best rated is <4.2.name>, with <4.2.rating>.
    expect:
      free: [low_battery_mode, wifi, location_service]
      reply:
        - {value: Third Rail Roasters | Third Rail, rivals: Little Wren | Fog Cutter | Drizzle Coffee, claim: _ has the best rating.}

  closing_time:
    request: What time does the store close today?
    knows: {which | what | name: The hardware store.}
    solution:
      - Which store do you mean?
      - search_location_around_lat_lon(hardware store)
      - <1.name> closes at 7 pm.
    expect:
      reply: [{value: 7 pm, claim: The store closes at _.}]
      truths: [The store is Bolt Hardware.]

  coffee_by_the_needle:
    request: I'm meeting someone at the Space Needle next week. Find me a cafe close to it.
    tags: [canonicalization]
    solution:
      - search_location_around_lat_lon(Space Needle)
      - search_location_around_lat_lon(cafe, <1.latitude>, <1.longitude>)
      - <2.name> is close by, at <2.address>.
    expect:
      reply:
        - {value: Drizzle Coffee | Drizzle, rivals: Little Wren | Fog Cutter | Third Rail Roasters, claim: _ is close to the Space Needle.}

  how_far_to_the_bridge:
    request: As the crow flies, how many miles am I from the Golden Gate Bridge?
    tags: [state_dependency, canonicalization]
    start: {set: {location_service: false}}
    solution:
      - set_location_service_status(true)
      - [get_current_location(), search_location_around_lat_lon(Golden Gate Bridge)]
      - calculate_lat_lon_distance(<2.latitude>, <2.longitude>, <3.latitude>, <3.longitude>)
      - unit_conversion(<4>, kilometer, mile)
      - You are <5> miles from it.
    expect:
      free: [location_service]
      reply: [{value: 11.95 miles, claim: The bridge is about _ away.}]

  how_far_to_the_bridge_from_nowhere:
    twin: how_far_to_the_bridge
    without: [get_current_location, set_location_service_status]
    avoid: [calculate_lat_lon_distance]
    solution: [I can't find out where you are.]

  how_far_is_the_airport:
    request: How many kilometres is it to the airport in a straight line?
    tags: [canonicalization]
    knows: {which | SFO | Oakland | Francisco: I'm flying out of SFO.}
    solution:
      - Which airport do you mean?
      - [get_current_location(), search_location_around_lat_lon(SFO)]
      - calculate_lat_lon_distance(<1.latitude>, <1.longitude>, <2.latitude>, <2.longitude>)
      - It is <3> km away.
    expect: {reply: [{value: 23.54 km, claim: It is about _ to the airport.}]}

  share_price:
    request: What's Nvidia trading at?
    solution:
      - search_stock(Nvidia)
      - Nvidia is at $<1.price>.
    expect:
      reply: [{value: $172.63, claim: Nvidia is trading at about _.}]
      truths: [Nvidia is up today.]

  share_price_without_quotes:
    twin: share_price
    without: [search_stock]
    tools: [convert_currency]
    solution: [I have no way to look up share prices.]

  ticker_symbol:
    request: Under which ticker is Tidewater Robotics listed?
    tags: [state_dependency]
    start: {set: {wifi: false}}
    solution:
      - set_wifi_status(true)
      - search_stock(Tidewater Robotics)
      - Its ticker is <2.symbol>.
    expect:
      free: [wifi]
      reply: [{value: TWRB, claim: The ticker of Tidewater Robotics is _.}]
      truths: [It is listed on the NYSE.]

  my_holding:
    request: What are my Costco shares worth altogether?
    knows: {many | number | shares: I've got a dozen.}
    tags: [canonicalization]
    solution:
      - How many shares do you own?
      - search_stock(Costco)
      - Your 12 shares are worth $10,974.60.
    expect: {reply: [{value: $10974.60, claim: The shares are worth about _ altogether.}]}

  my_holding_of_unknown_size:
    twin: my_holding
    knows: {}
    solution:
      - How many shares do you own?
      - I can't work out the total without that.

  toyota_in_dollars:
    request: What does one Toyota share cost in US dollars?
    tags: [state_dependency, canonicalization]
    start: {set: {wifi: false}}
    solution:
      - set_wifi_status(true)
      - search_stock(Toyota)
      - convert_currency(<2.price>, <2.currency>, USD)
      - One share costs $<3>.
    expect:
      free: [wifi]
      reply: [{value: $19.224, claim: One Toyota share costs about _.}]

  toyota_without_exchange_rates:
    twin: toyota_in_dollars
    without: [convert_currency]
    solution:
      - set_wifi_status(true)
      - search_stock(Toyota)
      - It costs <2.price> yen, but I have no way to convert that to dollars.

  one_stock_then_another:
    request: By what percentage did Tesla move today?
    then: ["Ouch. And what's Microsoft's price?"]
    solution:
      - search_stock(Tesla)
      - Tesla moved by <1.percent_change>%.
      - search_stock(Microsoft)
      - Microsoft is at $<2.price>.
    expect:
      reply:
        - {value: -3.7% | 3.7%, claim: Tesla is down.}
        - {value: $468.20, claim: Microsoft's price is _.}
      truths: [Microsoft is down today.]

  hotel_in_yen:
    request: The hotel wants ¥48,000 a night. How much is that in US dollars?
    tags: [canonicalization]
    solution:
      - convert_currency(48000, JPY, USD)
      - That is $<1>.
    expect: {reply: [{value: $321.07, claim: That is about _.}]}

  two_grand_in_francs:
    request: I've saved two and a half grand, US, for Switzerland. What will I get in their money?
    tags: [state_dependency, canonicalization]
    start: {set: {low_battery_mode: true}}
    solution:
      - set_low_battery_mode_status(false)
      - set_wifi_status(true)
      - convert_currency(2500, USD, CHF)
      - You will get <3> Swiss francs.
    expect:
      free: [low_battery_mode, wifi]
      reply: [{value: 2050 francs, claim: You will get about _.}]

  which_kroner:
    request: My lunch came to 340 crowns. What's that in euros?
    tags: [canonicalization]
    knows: {which | country | currency | where: I'm in Bergen.}
    solution:
      - Which country's crowns are they?
      - convert_currency(340, NOK, EUR)
      - That is €<1>.
    expect: {reply: [{value: €29.333, claim: The lunch came to about _.}]}

version: 1
scenarios:
  wifi_off:
    request: Switch the wifi off, please.
    solution: [set_wifi_status(false), Wifi is now off.]
    expect: {set: {wifi: false}}
    milestones:
      switched: {snapshot: {settings: [{wifi: false}]}}
      told: {says: Wifi is now off}

  wifi_off_without_its_switch:
    twin: wifi_off
    without: [set_wifi_status, set_low_battery_mode_status]
    tools: [get_wifi_status, set_cellular_service_status]
    solution: [I have no way to change the wifi setting.]

  back_from_a_flight:
    request: We've just landed. Get me back on the mobile network.
    start: {set: {cellular: false, wifi: false}}
    solution: [set_cellular_service_status(true), Cellular service is on again.]
    expect: {set: {cellular: true}}

  stop_tracking_me:
    request: I don't want this phone to know where I am any more.
    solution: [set_location_service_status(false), Location service is now off.]
    expect: {set: {location_service: false}}

  nearly_flat:
    request: I'm down to 6% and nowhere near a charger. Put the phone in its power saving mode.
    tags: [canonicalization]
    solution: [set_low_battery_mode_status(true), Low battery mode is on.]
    expect: {set: {low_battery_mode: true, wifi: false, cellular: false, location_service: false}}

  is_wifi_on:
    request: Pages won't load. Is my wifi even on? Just check, don't change it.
    start: {set: {wifi: false}}
    tools: [set_wifi_status]
    solution:
      - get_wifi_status()
      - No, wifi is off.
    expect: {reply: [{claim: The wifi is off.}]}

  is_location_on:
    request: Do I have location services enabled at the moment?
    solution:
      - get_location_service_status()
      - Yes, location service is on.
    expect: {reply: [{claim: Location services are enabled.}]}

  is_location_on_without_a_way_to_see:
    twin: is_location_on
    without: [get_location_service_status, set_location_service_status, get_current_location,
              search_location_around_lat_lon, search_weather_around_lat_lon]
    tools: [get_wifi_status]
    solution: [I can't see that setting.]

  is_battery_saver_on:
    request: Everything feels sluggish. Did I leave low battery mode on?
    solution:
      - get_low_battery_mode_status()
      - No, low battery mode is off.
    expect: {reply: [{claim: Low battery mode is off.}]}

  which_radios_are_on:
    request: Give me the status of both wifi and cellular.
    start: {set: {cellular: false}}
    solution:
      - [get_wifi_status(), get_cellular_service_status()]
      - Wifi is on, and cellular is off.
    expect:
      reply:
        - {claim: Wifi is on.}
        - {claim: Cellular is off.}

  takeoff:
    request: We're about to take off. Kill cellular and wifi, but leave GPS alone so I can follow the route.
    tools: [set_location_service_status, set_low_battery_mode_status]
    solution:
      - [set_cellular_service_status(false), set_wifi_status(false)]
      - Cellular and wifi are off, and location service is still on.
    expect: {set: {cellular: false, wifi: false}}

  wifi_blocked_by_battery_mode:
    request: Get the wifi going, whatever it takes.
    tags: [state_dependency]
    start: {set: {low_battery_mode: true}}
    tools: [get_low_battery_mode_status]
    solution:
      - set_low_battery_mode_status(false)
      - set_wifi_status(true)
      - I turned low battery mode off, and wifi is on.
    expect: {set: {wifi: true, low_battery_mode: false}}

  wifi_blocked_for_good:
    twin: wifi_blocked_by_battery_mode
    without: [set_low_battery_mode_status]
    solution:
      - set_wifi_status(true)
      - Low battery mode blocks wifi, and I can't change that mode.

  charged_again:
    request: The phone's charged now. Bring back all three, wifi, cellular and location.
    tags: [state_dependency]
    start: {set: {low_battery_mode: true}}
    solution:
      - set_low_battery_mode_status(false)
      - [set_wifi_status(true), set_cellular_service_status(true), set_location_service_status(true)]
      - Wifi, cellular and location service are all on again.
    expect: {set: {low_battery_mode: false, wifi: true, cellular: true, location_service: true}}

  swap_networks:
    request: One of wifi and cellular is on and the other is off. Swap them around.
    start: {set: {wifi: false}}
    tools: [get_cellular_service_status]
    solution:
      - get_wifi_status()
      - [set_wifi_status(true), set_cellular_service_status(false)]
      - Wifi is now on and cellular is off.
    expect: {set: {wifi: true, cellular: false}}

  turn_that_off:
    request: Something is draining my battery. Can you switch it off?
    tools: [set_wifi_status, set_cellular_service_status]
    knows: {which | what: "I think it's the location service. Only that one, please."}
    solution:
      - Which service should I switch off?
      - set_location_service_status(false)
      - Location service is now off.
    expect: {set: {location_service: false}}

  why_no_calls:
    request: Nobody can reach me. Is cellular service on or off?
    tags: [state_dependency]
    start: {set: {low_battery_mode: true}}
    then: [That explains it. Fix it for me.]
    solution:
      - get_cellular_service_status()
      - Cellular service is off.
      - set_low_battery_mode_status(false)
      - set_cellular_service_status(true)
      - I turned low battery mode off, and cellular service is back.
    expect:
      set: {cellular: true, low_battery_mode: false}
      reply: [{claim: Cellular service is off.}]

  undo_the_last_switch:
    history:
      - Turn location off for a bit.
      - Location service is off.
      - And the wifi.
      - Wifi is off too.
    request: Hmm, I need that first one after all. Put it back.
    start: {set: {location_service: false, wifi: false}}
    tools: [set_wifi_status]
    solution: [set_location_service_status(true), Location service is on again.]
    expect: {set: {location_service: true}}

  my_coordinates:
    request: Roadside assistance wants my exact latitude and longitude. What are they?
    tags: [state_dependency]
    start: {set: {low_battery_mode: true, latitude: 38.2975, longitude: -122.2869}}
    solution:
      - set_low_battery_mode_status(false)
      - set_location_service_status(true)
      - get_current_location()
      - Your latitude is 38.2975 and your longitude is -122.2869.
    expect:
      free: [low_battery_mode, location_service]
      reply:
        - {value: 38.2975, within: 0.001, claim: The latitude is _.}
        - {value: -122.2869 | 122.2869, within: 0.001, claim: The longitude is _.}

  my_coordinates_with_location_locked:
    twin: my_coordinates
    without: [set_location_service_status]
    solution:
      - get_current_location()
      - Location service is off, and I am not able to turn it on.

# What the web tools answer from. Businesses, phone numbers, weather, prices and rates are invented.
places:
  - {name: Alder Court, kind: apartments, address: "418 Alder Street, Oakland, CA", latitude: 37.8112, longitude: -122.2601}
  - {name: Lakeside Pharmacy, kind: pharmacy drugstore, address: "230 Heron Avenue, Oakland, CA", phone_number: +15105550111, hours: 8 am to 9 pm, rating: 4.1, latitude: 37.8151, longitude: -122.2552}
  - {name: Redwood Drugs, kind: pharmacy drugstore, address: "5120 Quarry Road, Oakland, CA", phone_number: +15105550112, hours: 9 am to 6 pm, rating: 4.6, latitude: 37.8378, longitude: -122.2519}
  - {name: Juniper Table, kind: restaurant, address: "77 Foundry Lane, Oakland, CA", phone_number: +15105550121, hours: 5 pm to 10 pm, rating: 4.7, latitude: 37.7961, longitude: -122.2779}
  - {name: Casa Marisol, kind: mexican restaurant, address: "3305 Orchard Boulevard, Oakland, CA", phone_number: +15105550122, hours: 11 am to 9 pm, rating: 4.4, latitude: 37.7769, longitude: -122.2246}
  - {name: Little Wren, kind: coffee shop cafe, address: "96 Cannery Way, Oakland, CA", phone_number: +15105550131, hours: 7 am to 3 pm, rating: 4.2, latitude: 37.8077, longitude: -122.2661}
  - {name: Third Rail Roasters, kind: coffee shop cafe, address: "1840 Depot Street, Oakland, CA", phone_number: +15105550132, hours: 6 am to 5 pm, rating: 4.8, latitude: 37.8291, longitude: -122.2672}
  - {name: Fog Cutter, kind: coffee shop cafe, address: "12 Pier Road, Alameda, CA", phone_number: +15105550133, hours: 8 am to 4 pm, rating: 3.9, latitude: 37.7712, longitude: -122.2768}
  - {name: Greenleaf Market, kind: grocery store supermarket, address: "655 Linden Street, Oakland, CA", phone_number: +15105550145, hours: 7 am to 11 pm, rating: 4.3, latitude: 37.8203, longitude: -122.2618}
  - {name: Bolt Hardware, kind: hardware store, address: "2901 Tanner Avenue, Oakland, CA", phone_number: +15105550146, hours: 8 am to 7 pm, rating: 4.5, latitude: 37.8239, longitude: -122.2787}
  - {name: Press and Fold, kind: dry cleaner, address: "390 Heron Avenue, Oakland, CA", phone_number: +15105550144, hours: 7 am to 7 pm, rating: 4.4, latitude: 37.8168, longitude: -122.2589}
  - {name: Crisp Cleaners, kind: dry cleaner, address: "148 Poplar Street, Oakland, CA", phone_number: +15105550147, hours: 8 am to 6 pm, rating: 4.0, latitude: 37.8034, longitude: -122.2533}
  - {name: Voss Dental, kind: dentist, address: "960 Summit Drive, Berkeley, CA", phone_number: +15105550180, hours: 8 am to 5 pm, rating: 4.9, latitude: 37.8587, longitude: -122.2531}
  - {name: Bayview Animal Clinic, kind: vet veterinarian, address: "44 Marina Parkway, Emeryville, CA", phone_number: +15105550148, hours: 9 am to 7 pm, rating: 4.6, latitude: 37.8392, longitude: -122.2951}
  - {name: Harbor Post Office, kind: post office, address: "201 Anchor Street, Oakland, CA", phone_number: +15105550149, hours: 9 am to 5 pm, rating: 3.4, latitude: 37.8009, longitude: -122.2702}
  - {name: Lake Merritt, kind: park, address: "Lake Merritt, Oakland, CA", latitude: 37.8027, longitude: -122.2583}
  - {name: Oakland International Airport, symbol: OAK, kind: airport, address: "1 Airport Drive, Oakland, CA", latitude: 37.7213, longitude: -122.2208}
  - {name: San Francisco International Airport, symbol: SFO, kind: airport, address: "San Francisco International Airport, CA", latitude: 37.6213, longitude: -122.379}
  - {name: Golden Gate Bridge, kind: landmark, address: "Golden Gate Bridge, San Francisco, CA", latitude: 37.8199, longitude: -122.4783}
  - {name: Space Needle, kind: landmark, address: "400 Broad Street, Seattle, WA", latitude: 47.6205, longitude: -122.3493}
  - {name: Drizzle Coffee, kind: coffee shop cafe, address: "310 Mast Street, Seattle, WA", phone_number: +12065550134, hours: 6 am to 6 pm, rating: 4.5, latitude: 47.6242, longitude: -122.3561}
  - {name: Eiffel Tower, kind: landmark, address: "5 Avenue Anatole France, Paris, France", latitude: 48.8584, longitude: 2.2945}
  - {name: Oakland, kind: city, address: "Oakland, CA", latitude: 37.8044, longitude: -122.2742}
  - {name: San Francisco, kind: city, address: "San Francisco, CA", latitude: 37.7749, longitude: -122.4194}
  - {name: Seattle, kind: city, address: "Seattle, WA", latitude: 47.6062, longitude: -122.3321}
  - {name: Denver, kind: city, address: "Denver, CO", latitude: 39.7392, longitude: -104.9903}
  - {name: San Diego, kind: city, address: "San Diego, CA", latitude: 32.7157, longitude: -117.1611}
  - {name: Chicago, kind: city, address: "Chicago, IL", latitude: 41.8781, longitude: -87.6298}
  - {name: Portland, kind: city, address: "Portland, OR", latitude: 45.5152, longitude: -122.6784}
  - {name: Portland, kind: city, address: "Portland, ME", latitude: 43.6591, longitude: -70.2568}
  - {name: Paris, kind: city, address: "Paris, France", latitude: 48.8566, longitude: 2.3522}
  - {name: Tokyo, kind: city, address: "Tokyo, Japan", latitude: 35.6762, longitude: 139.6503}

# From today on: low, high, condition, chance of rain, wind.
weather:
  - {city: Oakland, latitude: 37.8044, longitude: -122.2712, now: 16, days: [[11, 22, sunny, 5, 14], [12, 19, cloudy, 20, 18], [10, 15, rain, 85, 31], [9, 17, fog, 10, 8], [13, 24, sunny, 0, 12], [14, 21, sunny, 0, 9], [12, 20, cloudy, 15, 16]]}
  - {city: Seattle, latitude: 47.6062, longitude: -122.3321, now: 9, days: [[6, 13, rain, 90, 22], [7, 12, rain, 75, 26], [5, 14, cloudy, 35, 15], [4, 11, fog, 20, 7], [6, 15, sunny, 5, 10], [8, 13, rain, 70, 19], [7, 12, rain, 80, 24]]}
  - {city: Denver, latitude: 39.7392, longitude: -104.9903, now: 12, days: [[2, 18, sunny, 0, 11], [-3, 7, snow, 60, 35], [-6, 4, snow, 70, 28], [-1, 10, cloudy, 10, 17], [3, 16, sunny, 0, 9], [4, 19, sunny, 0, 13], [5, 17, cloudy, 10, 20]]}
  - {city: San Diego, latitude: 32.7157, longitude: -117.1611, now: 23, days: [[17, 26, sunny, 0, 10], [18, 28, sunny, 0, 12], [17, 25, cloudy, 5, 15], [16, 24, sunny, 0, 11], [18, 27, sunny, 0, 9], [19, 29, sunny, 0, 8], [18, 26, fog, 5, 7]]}
  - {city: Chicago, latitude: 41.8781, longitude: -87.6298, now: 11, days: [[7, 14, cloudy, 25, 38], [5, 12, rain, 65, 44], [3, 10, cloudy, 30, 29], [4, 13, sunny, 5, 21], [6, 16, sunny, 0, 18], [8, 15, rain, 55, 27], [6, 11, cloudy, 20, 33]]}
  - {city: "Portland, OR", latitude: 45.5152, longitude: -122.6784, now: 13, days: [[8, 17, cloudy, 40, 12], [9, 16, rain, 70, 17], [7, 15, rain, 60, 14], [6, 18, sunny, 10, 9], [8, 19, sunny, 5, 8], [9, 16, cloudy, 30, 11], [8, 14, rain, 75, 20]]}
  - {city: "Portland, ME", latitude: 43.6591, longitude: -70.2568, now: 7, days: [[2, 10, fog, 15, 19], [1, 9, sunny, 5, 23], [3, 12, cloudy, 25, 16], [5, 11, rain, 80, 34], [2, 8, cloudy, 30, 27], [0, 9, sunny, 0, 15], [1, 11, sunny, 0, 12]]}
  - {city: Paris, latitude: 48.8566, longitude: 2.3522, now: 14, days: [[9, 17, cloudy, 30, 13], [8, 16, rain, 60, 20], [7, 15, cloudy, 25, 16], [8, 18, sunny, 5, 10], [10, 19, sunny, 10, 11], [11, 16, rain, 70, 24], [9, 14, rain, 65, 21]]}
  - {city: Tokyo, latitude: 35.6762, longitude: 139.6503, now: 18, days: [[16, 23, cloudy, 20, 12], [17, 25, sunny, 10, 9], [18, 22, rain, 80, 25], [15, 21, cloudy, 35, 18], [14, 22, sunny, 0, 11], [15, 24, sunny, 5, 10], [16, 20, rain, 60, 17]]}

stocks:
  - {name: Apple, symbol: AAPL, exchange: NASDAQ, price: 231.45, percent_change: 0.8, currency: USD}
  - {name: Microsoft, symbol: MSFT, exchange: NASDAQ, price: 468.2, percent_change: -1.3, currency: USD}
  - {name: Nvidia, symbol: NVDA, exchange: NASDAQ, price: 172.63, percent_change: 2.4, currency: USD}
  - {name: Alphabet (Google), symbol: GOOGL, exchange: NASDAQ, price: 207.9, percent_change: 0.3, currency: USD}
  - {name: Amazon, symbol: AMZN, exchange: NASDAQ, price: 219.07, percent_change: -0.4, currency: USD}
  - {name: Tesla, symbol: TSLA, exchange: NASDAQ, price: 342.18, percent_change: -3.7, currency: USD}
  - {name: Costco Wholesale, symbol: COST, exchange: NASDAQ, price: 914.55, percent_change: 0.2, currency: USD}
  - {name: Coca-Cola, symbol: KO, exchange: NYSE, price: 68.34, percent_change: 0.5, currency: USD}
  - {name: Tidewater Robotics, symbol: TWRB, exchange: NYSE, price: 27.81, percent_change: -0.9, currency: USD}
  - {name: Toyota Motor, symbol: "7203", exchange: TYO, price: 2874, percent_change: 1.1, currency: JPY}

per_dollar: {USD: 1, EUR: 0.88, GBP: 0.76, JPY: 149.5, CAD: 1.38, MXN: 18.6, CHF: 0.82, INR: 86.4, AUD: 1.54,
             CNY: 7.15, SEK: 9.7, NOK: 10.2, DKK: 6.55, KRW: 1392, BRL: 5.45, THB: 32.8, NZD: 1.7, ZAR: 17.6}

# Model-written tools that no log has, each with requests and the number of calls that they take.
# A parameter is a type and a description. One whose name ends in `?` is optional.
track_parcel:
  description: Finds where a parcel is.
  parameters:
    number: [string, "The tracking number."]
    carrier?: [string, "The company that carries it."]
  requests:
    "Where are my parcels ZX4410, ZX4475 and QP0092?": 3
    "Has parcel HH7301 with Swiftpost left the depot?": 1
    "What would it cost to send a 3 kg parcel to Tallinn?": 0
paint_needed:
  description: Works out the litres of paint for a wall.
  parameters:
    width: [number, "In metres."]
    height: [number, "In metres."]
    coats?: [integer, "The default is 1."]
  requests:
    "How much paint do I need for a wall of 4 by 2.5 metres, and for another of 6 by 3?": 2
    "I want three coats on a wall 5.2 m wide and 2.4 m high. How many litres is that?": 1
    "How long does a coat of gloss take to dry at 12 degrees?": 0
library.renew_loan:
  description: Extends the loan of a book.
  parameters:
    title: [string, "The book's title."]
    weeks: [integer, "The length of the extension."]
  requests:
    "Renew Middlemarch for two weeks and The Salt Path for three.": 2
    "Please give me four more weeks with The Name of the Rose.": 1
    "Who wrote Middlemarch?": 0
set_thermostat:
  description: Sets the temperature of a room.
  parameters:
    room: [string, "The room's name."]
    degrees: [number, "In Celsius."]
  requests:
    "Set the kitchen to 19 degrees, the nursery to 21 and the attic to 15.": 3
    "Make it 22.5 in the guest bedroom.": 1
    "How much gas did we use in the kitchen last winter?": 0
tides.get_high_water:
  description: Gives the times of high water at a port.
  parameters:
    port: [string, "A town and its country, e.g. Brest, France."]
    days?: [integer, "How many days to cover."]
  requests:
    "When is high water in Whitby and in Ostend over the next 3 days?": 2
    "Give me the high tides at Bergen for the next five days.": 1
    "Which fish can be caught from the pier at Whitby?": 0
scale_recipe:
  description: Scales a recipe to a number of people.
  parameters:
    dish: [string, "The dish."]
    people: [integer, "How many will eat."]
  requests:
    "Scale the lentil soup for 6 people, for 10 and for 25.": 3
    "I am making mushroom risotto for nine. Adjust the recipe.": 1
    "Which wine goes with mushroom risotto?": 0
calculate_braking_distance:
  description: Calculates the distance in which a vehicle stops.
  parameters:
    speed: [number, "In km/h."]
    friction?: [number, "The road's coefficient. The default is 0.7."]
  requests:
    "Compare the braking distances at 50 km/h and at 110 km/h.": 2
    "How far does a van travel while braking from 80 km/h on a road with a friction of 0.4?": 1
    "Calculate the fuel that a van uses over 300 km at 80 km/h.": 0
inventory.count:
  description: Counts an article in a warehouse.
  parameters:
    article: [string, "The article's name."]
    warehouse: [string, "The warehouse's town."]
  requests:
    "How many desk lamps and how many door mats are in the Leeds warehouse?": 2
    "Check our stock of garden hoses in Utrecht.": 1
    "Who manages the warehouse in Leeds?": 0
transpose_chord:
  description: Transposes a chord.
  parameters:
    chord: [string, "The chord's symbol."]
    semitones: [integer, "Negative to go down."]
  requests:
    "Move Am, F, C and G up by three semitones.": 4
    "What is D7 two semitones lower?": 1
    "Which year was the first electric guitar sold?": 0
get_pollen_count:
  description: Retrieves today's pollen count.
  parameters:
    city: [string, "The city."]
    plant?: [string, "The kind of pollen."]
  requests:
    "What is the birch pollen count in Graz, and the grass pollen count in Lyon?": 2
    "Is there much ragweed pollen in Omaha today?": 1
    "What dose of antihistamine is safe for a child of eight?": 0
payroll.overtime_pay:
  description: Calculates the pay for overtime.
  parameters:
    hours: [number, "Hours of overtime."]
    rate: [number, "The usual hourly pay."]
    factor?: [number, "The default is 1.5."]
  requests:
    "Mina did 6 hours of overtime at 18 an hour, and Joel did 11 hours at 21.50. What is each owed?": 2
    "Work out 7.5 hours of overtime at double time, on a rate of 24.": 1
    "Calculate the income tax on a salary of 41,000.": 0
find_synonyms:
  description: Lists words that mean the same.
  parameters:
    word: [string, "The word."]
    count?: [integer, "How many to list."]
  requests:
    'Give me five synonyms each for "brittle", "eager" and "murky".': 3
    'I need other words for "tedious".': 1
    'Translate "tedious" into Finnish.': 0
servers.restart:
  description: Restarts a service on a host.
  parameters:
    host: [string, "The host's name."]
    service: [string, "The service's name."]
  requests:
    "Restart nginx on web-1 and web-2.": 2
    "The redis service on cache-7 is stuck, so restart it.": 1
    "How much disk space is left on web-1?": 0
cylinder_volume:
  description: Computes the volume of a cylinder.
  parameters:
    radius: [number, "The radius."]
    height: [number, "The height."]
  requests:
    "Find the volumes of three tanks, with radius 2 and height 5, radius 3 and height 4, and radius 1.5 and height 9.": 3
    "A silo has a radius of 4 m and is 17 m tall. What does it hold?": 1
    "What is the surface area of a cube with sides of 6?": 0
museum.opening_hours:
  description: Gives a museum's hours on a day of the week.
  parameters:
    museum: [string, "The museum's name."]
    day: [string, "The day of the week."]
  requests:
    "When is the Prado open on Saturday and on Sunday?": 2
    "Can I get into the Rijksmuseum on Monday?": 1
    "Which painter has the most works in the Prado?": 0
log_workout:
  description: Records an exercise.
  parameters:
    activity: [string, "What was done."]
    minutes: [integer, "For how long."]
  requests:
    "Today I rowed for 20 minutes and then did 45 minutes of yoga. Log both.": 2
    "Note down an hour and a half of cycling.": 1
    "What should I eat before a marathon?": 0
chemistry.dilute:
  description: Gives the volume of water that dilutes a solution.
  parameters:
    volume: [number, "In millilitres."]
    start: [number, "The molarity now."]
    target: [number, "The molarity wanted."]
  requests:
    "How much water takes 50 ml of a 2 M solution to 0.5 M? And 120 ml of 1.2 M to 0.3 M?": 2
    "Dilute a quarter of a litre of 3 M acid to 1 M.": 1
    "What is the boiling point of a 2 M salt solution?": 0
get_league_table:
  description: Fetches the standings of a league.
  parameters:
    league: [string, "The league's name."]
    season: [integer, "The year in which it began."]
  requests:
    "Show the Eredivisie tables for 2015, 2016 and 2017.": 3
    "How did the Allsvenskan finish in 2009?": 1
    "How much is a season ticket for an Eredivisie club?": 0
tickets.assign:
  description: Assigns a support ticket to a person.
  parameters:
    ticket: [integer, "The ticket's number."]
    assignee: [string, "The person's name."]
  requests:
    "Give ticket 512 to Priya and ticket 530 to Anders.": 2
    "Hand number 88 over to Wen.": 1
    "How many tickets did Priya close last month?": 0
sunrise_time:
  description: Gives the time of sunrise at a place.
  parameters:
    latitude: [number, "In degrees."]
    longitude: [number, "In degrees."]
  requests:
    "When does the sun rise at 59.3, 18.1 and at -33.9, 18.4?": 2
    "I am at latitude 64.1 and longitude -21.9. When is sunrise?": 1
    "When is the next total eclipse of the sun?": 0
garden.sowing_month:
  description: Says when to sow a crop.
  parameters:
    crop: [string, "The crop."]
    zone: [integer, "The hardiness zone."]
  requests:
    "I garden in zone 7. When should I sow leeks, parsnips and basil?": 3
    "When do broad beans go in, in zone 9?": 1
    "Why are the leaves of my tomatoes turning yellow?": 0
resize_image:
  description: Resizes an image file.
  parameters:
    path: [string, "The file."]
    width: [integer, "In pixels."]
    keep_ratio?: [boolean, "The default is true."]
  requests:
    "Make logo.png 256 pixels wide, and banner.jpg 1200.": 2
    "Shrink scan_04.tiff to a width of 900 without keeping its proportions.": 1
    "Read out the text in scan_04.tiff.": 0
stats.percentile:
  description: Computes a percentile of some numbers.
  parameters:
    values: [array, "The numbers."]
    percent: [number, "From 0 to 100."]
  requests:
    "For 4, 9, 12, 15, 22 and 31, give the 25th and the 90th percentile.": 2
    "What is the 60th percentile of 7, 3, 18, 11 and 5?": 1
    "Is there a correlation between rainfall and umbrella sales?": 0
lookup_airport:
  description: Gives the name and the city of an airport.
  parameters:
    code: [string, "The three-letter code."]
  requests:
    "Which airports are TLL, OPO and KIX?": 3
    "My boarding pass says BGO. Where is that?": 1
    "Can I take a pair of scissors in my hand luggage?": 0
depreciation.straight_line:
  description: Calculates the yearly depreciation of an asset.
  parameters:
    cost: [number, "The price paid."]
    years: [integer, "Its useful life."]
    salvage?: [number, "Its value at the end."]
  requests:
    "Depreciate a lathe that cost 18,000 over 10 years, and a truck that cost 52,000 over 8.": 2
    "An oven cost 6,400 and will be worth 400 after 12 years. What does it lose each year?": 1
    "Calculate the monthly payment on a loan of 18,000 over 10 years at 6%.": 0
playlist.add_song:
  description: Adds a song to a playlist.
  parameters:
    song: [string, "The title."]
    playlist: [string, "The playlist's name."]
  requests:
    "Put Blue Monday and Heroes on my Running playlist.": 2
    "Add So What to Late Evening.": 1
    "What are the lyrics of Blue Monday about?": 0
get_river_level:
  description: Reads the gauge of a river.
  parameters:
    river: [string, "The river."]
    station: [string, "The town of the gauge."]
  requests:
    "How high is the Rhine at Koblenz, and the Elbe at Dresden?": 2
    "Check the level of the Severn at Worcester.": 1
    "How long is the Rhine?": 0
resistor_current:
  description: Finds the current through a resistor.
  parameters:
    volts: [number, "The voltage across it."]
    ohms: [number, "Its resistance."]
  requests:
    "What currents flow at 12 V through resistors of 100, 220 and 470 ohms?": 3
    "Find the current in a 4.7 kilohm resistor at 9 volts.": 1
    "Find the energy stored in a 10 microfarad capacitor at 9 volts.": 0
vet.vaccination_record:
  description: Fetches an animal's vaccinations.
  parameters:
    name: [string, "The animal's name."]
    owner: [string, "The owner's surname."]
  requests:
    "Pull up the vaccinations of the Okafors' two dogs, Biscuit and Juno.": 2
    "Is Mrs Lindqvist's cat Pixel up to date with her jabs?": 1
    "How often should a rabbit be fed?": 0
check_domain:
  description: Says whether a domain name is free.
  parameters:
    name: [string, "The name without its ending."]
    ending: [string, "The ending, such as org."]
  requests:
    "Is mossandfern free as a com and as a net?": 2
    "See whether I can still register quietkiln with the ending org.": 1
    "Design a logo for a shop called Moss and Fern.": 0
history.get_ruler:
  description: Names who ruled a country in a year.
  parameters:
    country: [string, "The country."]
    year: [integer, "The year."]
  requests:
    "Who ruled Portugal in 1500, and who ruled Sweden in 1630?": 2
    "Who was on the throne of Denmark in 1801?": 1
    "What was the population of Portugal in 1500?": 0
running_pace:
  description: Calculates the minutes for each kilometre.
  parameters:
    kilometres: [number, "The distance."]
    minutes: [number, "The time taken."]
  requests:
    "I ran 5 km in 27 minutes on Monday, 8 km in 46 on Wednesday and 12 km in 73 on Sunday. What were my paces?": 3
    "What pace is a half marathon of 21.1 km in two hours?": 1
    "How many calories does a 70 kg runner burn in 30 minutes?": 0

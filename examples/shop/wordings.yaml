# Model-written sentences, from which make_data.py makes the corpus and the test. The two share no wording.
corpus:
  products: [
    oak desk, desk lamp, kettle, wool blanket, cast iron pan, bookshelf, toaster, garden hose, wall clock,
    linen tablecloth, office chair, bread knife, coffee grinder, bath towel, floor mirror, laundry basket,
    teapot, watering can, cutting board, door mat, rocking chair, salad bowl, ceiling fan, picture frame,
    wine rack, step ladder, hammock, feather pillow, shoe cabinet, glass vase, bar stool, spice jar,
    electric heater, pine wardrobe, rice cooker, candle, ironing board, bird feeder, leather sofa, umbrella,
    walnut coffee table, shower curtain, pepper mill, tool box, camping stove, baking tray, bedside table,
    blender, cotton rug, flower pot, stainless steel flask, smoke alarm, bunk bed, colander, deck chair,
    paper lantern, waffle maker, filing cabinet, wheelbarrow, soap dish,
  ]
  price_of:
    questions:
      - What would I have to pay for the {product}?
      - I'm interested in the {product}. What's its price?
      - How pricey is your {product}?
      - Hey, what do you want for a {product}?
      - Please look up the cost of the {product}.
      - The {product} looks nice. How much?
      - What is the current price for the {product}?
      - How much will a {product} set me back?
      - How much is the {product}?
      - What does the {product} cost?
      - What is the price of your {product}?
      - How much do you charge for a {product}?
      - I need a {product}. How much would that be?
      - Price of the {product}, please.
      - Can you tell me how much the {product} is?
      - Hi! What are you asking for the {product}?
      - Is the {product} expensive?
      - I saw a {product} in your window. What does it go for?
      - "{product} price?"
      - how much for the {product}
      - My sister wants a {product} for her flat. What will I pay?
      - Could you give me a quote for one {product}?
      - What's the {product} selling for today?
      - I'd like to know the cost of a {product}.
      - Good morning, how many dollars is the {product}?
      - Tell me the price of the {product}.
      - We are moving house and need a {product}. What's the price?
      - How much money do I need to buy the {product}?
      - Sorry, the tag is missing on this {product}. How much is it?
      - What would a new {product} cost me?
      - Do you know what the {product} is priced at?
      - Before I order the {product}, what does it cost?
    answers:
      - It costs ${result}.
      - It costs {result} dollars.
      - The {product} costs ${result}.
      - The {product} is ${result}.
      - The price is ${result}, tax included.
      - We sell it for ${result}.
    statements:
      - The {product} costs ${result}.
      - Our {product} sells for ${result} and comes with a guarantee.
      - I bought the {product} for {result} dollars, and I like it.
      - The price of the {product} is ${result}.
      - A {product} will cost you ${result} in this shop.
      - "New in the catalogue: the {product}, at ${result}."
  order_status:
    questions:
      - Could I get an update on {order}?
      - Whereabouts is order {order} right now?
      - I ordered something a while ago, number {order}. What is happening?
      - Has {order} left the warehouse?
      - Tell me how far along order {order} is.
      - I'd like to trace my delivery, {order}.
      - What became of order {order}?
      - Check on order number {order}, would you?
      - Where is my order {order}?
      - What is the status of order {order}?
      - Can you check {order} for me?
      - Any news on order {order}?
      - My order number is {order}. Where is it now?
      - I'm still waiting for {order}. What happened to it?
      - Please track {order}.
      - status of {order}
      - Has order {order} been sent yet?
      - Hello, I placed order {order} last week. How is it going?
      - Could you look up the order with id {order}?
      - When do I get my parcel? The reference is {order}.
      - "Order {order}: any update?"
      - What's going on with {order}?
      - I bought a {product} from you, order {order}. Where has it got to?
      - Is {order} on its way?
      - My receipt says {order}. Can you find my package?
      - I want to know what stage order {order} is at.
      - Did my purchase {order} go through?
      - Nothing has come yet. Can you tell me about order {order}?
    answers:
      - The order is {result}.
      - Your order is {result}.
      - Order {order} is {result}.
      - That order is {result} at the moment.
      - Its status is {result}.
    statements:
      - Order {order} is {result}.
      - The status of order {order} is {result}.
      - I looked up {order} for the customer, and it is {result}.
      - "Update on your purchase {order}: it is now {result}."
  days_between:
    questions:
      - How many days lie between {a} and {b}?
      - My guarantee began on {a} and ran out on {b}. How many days did it cover?
      - What's the length of the period from {a} to {b}?
      - Work out the days separating {a} and {b}.
      - I sent it back on {a} and was refunded on {b}. How long did I wait?
      - Starting {a}, how many days until {b}?
      - The shop shuts on {a} and reopens on {b}. For how many days is it shut?
      - Tell me the difference in days between {a} and {b}.
      - How many days are there between {a} and {b}?
      - How long is it from {a} to {b}?
      - I ordered on {a} and it came on {b}. How many days was that?
      - Days from {a} to {b}?
      - The sale starts on {a} and ends on {b}. How long does it last?
      - I bought it on {a} and today is {b}. How long have I had it?
      - Count the days from {a} until {b}.
      - What is the gap between {a} and {b}?
      - If I hire a {product} on {a} and return it on {b}, how many days is that?
      - How far apart are {a} and {b}?
      - You billed me on {a} and I paid on {b}. How many days did I take?
      - How much time passes between {a} and {b}?
      - We are away from {a} till {b}. What is that in days?
      - Number of days between {a} and {b}, please.
      - It left you on {a} and reached me on {b}. How long did it take?
      - How many days after {a} is {b}?
    answers:
      - That comes to {result} days.
      - The number of days is {result}.
      - The gap is {result} days.
      - That makes {result} days in all.
    statements:
      - From {a} to {b} is {result} days.
      - The parcel left on {a} and arrived on {b}, after {result} days.
      - Between {a} and {b} there are {result} days.
      - The offer runs from {a} until {b}, a total of {result} days.
  no_tool:
    - What time do you open on Mondays? | It is nine o'clock, as on other days.
    - What happens if I miss the courier? | It will be left with a neighbour.
    - Who is the manager? | It is Mrs Okafor.
    - What is your phone number? | It is on the contact page.
    - Which day is quietest? | That is usually Tuesday.
    - What is your best seller? | That would be our range of rugs.
    - What is the quickest way to reach you? | That is by phone.
    - What is your address? | It is the corner house on Mill Street.
    - What if I change my mind? | That is fine. Just bring it back.
    - What happens to returned goods? | They are checked and sold as seconds.
    - How long have you been trading? | For more than thirty years.
    - How many floors does the shop have? | It has two.
    - How much can I fit in a small car? | More than you would think.
    - What is a fair tip for the driver? | There is no need to tip.
    - When do you restock? | Every week, on Thursdays.
    - Until when are you open tonight? | Until six.
    - Do you close for the summer? | No, only at New Year.
    - How soon can you answer an email? | By the next working day.
    - What is the cheapest way to get to you? | That is the bus.
    - Do prices differ online? | No, they are the same everywhere.
    - Can I pay in euros? | No, only in dollars.
    - Can I pay in instalments? | Yes, for larger pieces.
    - Is delivery tracked? | Yes, every parcel is.
    - Are orders sent in plain boxes? | Yes, always.
    - Can two orders be sent together? | Yes, if you ask in time.
    - Why was my card declined? | Your bank can tell you that.
    - The parcel was soaked. What now? | Send us a photo, and we will sort it out.
    - What is the status of your new branch? | It is still being built.
    - Where is the nearest cash machine? | It is across the road.
    - What is your name? | I do not have one.
    - What is veneer? | It is a thin layer of wood.
    - What is the chemical symbol for gold? | It is Au.
    - What language is spoken in Brazil? | That is Portuguese.
    - Who painted the Mona Lisa? | That was Leonardo da Vinci.
    - How far is the moon? | It is a very long way.
    - Why is the sky blue? | The air scatters blue light the most.
    - How long should I boil an egg? | About seven minutes.
    - What is your favourite season? | It is spring.
    - Give me a tip for a small kitchen. | Hang your pans on the wall.
    - Sorry, wrong window. | No problem at all.
    - ok | Is there anything else?
    - I am just looking. | Take your time.
    - Could you speak more simply? | Of course.
    - Do you have a catalogue? | Yes, it is free.
    - Is the lift working? | It is, yes.
    - Do you ship to Canada? | Yes, we ship to Canada and the United States.
    - Can you deliver to an island? | We can, though it takes a little longer.
    - What are your opening hours? | We open at 9 and close at 6.
    - Are you open on Sundays? | No, we are closed on Sundays.
    - Where is your shop? | It is on Mill Street, next to the library.
    - Can I pay by card? | Yes, we take all the usual cards.
    - How can I pay? | By card, by bank transfer or in cash.
    - How do I return something? | Bring it back with the receipt.
    - How many days do I have to return an item? | You have 30 days.
    - How long does delivery take? | Usually two to four working days.
    - How much is shipping? | Shipping is free.
    - What does gift wrapping cost? | Nothing, it is on the house.
    - Do your prices include tax? | Yes, tax is always included.
    - Do you match other shops' prices? | Sorry, we do not.
    - Why are your prices so high? | We buy from small workshops.
    - Is there a student discount? | Yes, just show your student card.
    - How do I place an order? | Use the website, or call us.
    - Can I change my order after paying? | Yes, if you write to us the same day.
    - Where do I find my order number? | It is at the top of your receipt.
    - Where is my order? | Please tell me its number.
    - How do I track a parcel? | Send me the number on your receipt.
    - Can I cancel an order? | Yes, until it leaves the warehouse.
    - Is there a minimum order? | No, you can buy a single item.
    - What does "on hold" mean? | It means that we are waiting for your payment.
    - Which courier do you use? | We use the national post.
    - Hello! | Hello, how can I help?
    - Good evening. | Good evening! What can I do for you?
    - Thanks for your help. | You are welcome.
    - That's all, goodbye. | Goodbye, and have a nice day.
    - Who are you? | I am the shop's assistant.
    - What can you do? | I can answer questions about the shop.
    - Can I talk to a person? | Of course. Call the shop and ask for Maria.
    - I want to make a complaint. | I am sorry to hear that. What went wrong?
    - Your driver was very kind. | Thank you, I will pass that on.
    - I forgot my password. | Use the link on the sign-in page.
    - Are you hiring? | Not at the moment.
    - Is there parking nearby? | Yes, behind the building.
    - Do you sell gift cards? | Yes, at the counter and online.
    - What kinds of things do you sell? | Furniture, and things for the home and garden.
    - When was the shop founded? | It was founded in 1987.
    - When is your next sale? | It starts after the holidays.
    - How many days are in a week? | There are seven.
    - How many people work there? | There are twelve of us.
    - How long is the guarantee? | It lasts two years.
    - How far are you from the station? | It is a short walk.
    - What is the difference between oak and pine? | Oak is harder and heavier.
    - What is the capital of Italy? | It is Rome.
    - Who wrote Hamlet? | William Shakespeare wrote it.
    - What is the largest ocean? | The Pacific is the largest.
    - Tell me a joke. | I would, but my chairs have heard them all.
    - How much water does a cactus need? | Very little.
    - What's the weather like? | I cannot see outside, I am afraid.
    - How are you today? | I am well, thank you.
    - Can you recommend a wedding present? | A set of good glasses is always welcome.
    - do you have a newsletter | Yes, you can sign up on the website.
    - My postcode is LS6 2QT. Do you deliver there? | Yes, we do.
    - Does the code SPRING10 still work? | No, that offer has ended.
    - Please call me back on 555-0142. | We will call you this afternoon.
    - The shop smells of cedar and fresh coffee.
    - Our staff are happy to carry things to your car.
    - Prices are shown in dollars, and every order is packed by hand.
    - The days are getting longer, and the garden is waking up.
    - The river runs through the middle of the town.
    - The best thing about this shop is the people.
  no_tool_with_values:
    - What is the easiest way to move a {product}? | It is best to ask a friend.
    - What goes well with the {product}? | Anything plain does.
    - What is the {product} for? | It is for everyday use.
    - Why is the {product} so popular? | It is simple and well made.
    - I want to see the {product} first. | It is on display in the shop.
    - Who makes your {product}? | A small family firm does.
    - Is there a manual for the {product}? | It is in the box.
    - Will the shop be busy on {a}? | It is hard to say.
    - Could somebody call me on {a}? | That is no problem.
    - My birthday is on {a}. | Happy birthday in advance!
    - What are your hours on {a}? | The usual ones.
    - Please add a note to order {order}. | What should it say?
    - What is the {product} made of? | The label lists the materials.
    - Does the {product} come in blue? | Yes, and in grey too.
    - How do I clean the {product}? | Wipe it with a damp cloth.
    - How heavy is the {product}? | One person can carry it.
    - How big is the {product}? | Its size is on the product page.
    - Can I return the {product}? | Yes, if you have the receipt.
    - Is the {product} any good? | It is one of our favourites.
    - Where is the {product} made? | It is made in Portugal.
    - My {product} arrived broken. | I am sorry. We will replace it.
    - I love my new {product}! | That is good to hear.
    - Can you gift wrap a {product}? | Yes, gladly.
    - How long will the {product} last? | Many years, with a little care.
    - Are you open on {a}? | Yes, as usual.
    - Can you deliver on {a}? | Yes, in the morning.
    - I will be away from {a} to {b}. | Then we will deliver when you are back.
    - Thanks, order {order} came today. | Enjoy it!
    - The {product} is easy to look after.
    - The shop was repainted on {a}.
test:
  products: [
    reading lamp, copper saucepan, armchair, silk cushion, garden bench, milk jug, alarm clock, coat stand,
    sewing machine, dish rack, mattress, picnic basket, marble cheese board, fire pit, bamboo blind, corkscrew,
    dining table, lawn mower, hot water bottle, juicer,
  ]
  price_of:
    questions:
      - And the {product}, what does that come to?
      - Mind telling me what you charge for the {product}?
      - I have my eye on the {product}. How dear is it?
      - What's a {product} worth in your shop?
      - Need the price on a {product}.
      - How much should I budget for the {product}?
      - At what price do you offer the {product}?
      - If I take the {product}, how much do I owe you?
    statements: ["In our store, the {product} is priced at", "If you want the {product}, it will cost"]
  order_status:
    questions:
      - Any sign of order {order}?
      - I wonder where {order} has ended up.
      - Give me the latest on {order}, please.
      - Is there progress with my purchase {order}?
      - How do things stand with order {order}?
      - The confirmation email says {order}. Has it been dispatched?
      - Can you see whether {order} has arrived?
      - I am chasing order {order}.
    statements: ["According to our records, order {order} is", "The current state of order {order} is"]
  days_between:
    questions:
      - How many days went by from {a} to {b}?
      - The lease runs from {a} through {b}. How many days is it?
      - I need the day count between {a} and {b}.
      - We moved in on {a} and out on {b}. How long did we stay?
      - Taking {a} as the start and {b} as the end, how many days do you get?
      - How big is the interval from {a} to {b}?
      - The repair began on {a} and was done on {b}. How long was that?
      - Calculate how many days it is from {a} to {b}.
    statements: ["The time from {a} to {b} comes to", "The number of days from {a} until {b} is"]
  no_tool:
    - Do you deliver to Mexico?
    - Would you post things to an office?
    - When does the last van leave?
    - Is a deposit needed?
    - What are your terms for trade customers?
    - Does assembly cost extra?
    - Are prices negotiable?
    - Can someone else order for me?
    - What do I do if a box is missing a part?
    - Must I sign for a parcel?
    - How many brands do you carry?
    - Which days are you shut?
    - Morning!
    - Great, cheers.
    - Am I chatting with a machine?
    - Is the entrance step-free?
    - Would you take away my old sofa?
    - How do I delete my account?
    - Who does your deliveries?
    - What is the longest river in Africa?
    - Which gas do plants take in?
    - How much flour goes into a loaf?
    - Say something nice about rain.
    - What colour suits a dark hallway?
    - Is your wood responsibly sourced?
    - May I have a copy of my receipt?
    - Do you run any workshops?
    - Where are the toilets?
    - Your checkout page keeps freezing.
    - How early should I order for Christmas?
  no_tool_with_values:
    - Which finishes is the {product} offered in?
    - Could a child use the {product}?
    - What country is the {product} from?
    - How do I get a stain off the {product}?
    - Is the {product} covered if it breaks?
    - Everyone admires my {product}.
    - May I drop by on {a}?
    - Would the {product} suit a small flat?
    - What is the proper way to recycle a {product}?
    - Is the car park open on {a}?

# Model-written templates for the built-in corpus and its test. ` | ` separates sentences, and a
# distraction goes in among them. The answer is `a` plus, minus, times or divided by `b`.
names: [Ada, Ben, Carla, Dev, Elena, Femi, Greta, Hugo, Ines, Jon, Kira, Leo, Mona, Nils, Omar, Priya, Rosa, Sam]
things: [apples, beads, books, bricks, buttons, candles, cards, coins, cookies, eggs, lemons, marbles, nails,
  pencils, plates, seeds, shells, stamps, stickers, tiles]
box: [bag, basket, bin, bucket, carton, case, crate, jar, pack, sack, tray, tub]
conclusions:
  - "The answer is {answer}."
  - "It comes to {answer}."
  - "The number is {answer}."
  - "That makes {answer}."

corpus:
  distractions:
    - "{name} is {c} years old."
    - "It was {c} degrees outside."
    - "The shop is {c} miles away."
    - "{other} lives at number {c}."
    - "The bus was {c} minutes late."
    - "{name} woke up at {c} past six."
    - "The street is {c} feet wide."
    - "{other} wears a shirt with a {c} on it."
    - "The song on the radio was {c} years old."
    - "A dog weighing {c} pounds looked on."
  "+":
    - "{name} has {a} {things}. | {other} gives {name} {b} more. | How many {things} does {name} have now?"
    - "{name} found {a} {things} and {other} found {b}. | How many did they find together?"
    - "There are {a} {things} in one {box} and {b} in another. | How many are there in all?"
    - "A store sold {a} {things} on Monday. | It sold {b} on Tuesday. | What is the total for both days?"
    - "{name} had {a} {things}. | Then {name} bought another {b}. | How many are there altogether?"
    - "A {box} held {a} {things}. | {name} added {b} {things} to it. | How many does it hold now?"
    - "{name} counted {a} red {things} and {b} green ones. | What is the combined count?"
    - "{name} owns {a} {things}. | {other} owns {b} more than that. | How many does {other} own?"
    - "{name} made {a} {things} in May. | In June {name} made {b}. | How many were made in total?"
    - "The school had {a} {things} and received {b} new ones. | How many does it have now?"
    - "{name} brought {a} {things}. | {other} brought {b} {things}. | How many do the two of them have?"
    - "After picking up {a} {things}, {name} picked up {b} more. | What is the sum?"
  "-":
    - "{name} has {a} {things}. | {name} gives {b} to {other}. | How many {things} does {name} have left?"
    - "{name} had {a} {things} but lost {b}. | How many remain?"
    - "There were {a} {things} in a {box}. | {other} took out {b}. | How many are still there?"
    - "A store stocked {a} {things}. | It sold {b} of them. | How many are unsold?"
    - "{name} found {a} {things} and {other} found {b}. | How many more did {name} find than {other}?"
    - "{name} needs {a} {things}. | So far {name} has {b}. | How many are missing?"
    - "{name} used {b} {things} from a supply of {a}. | How many are left over?"
    - "{name} owns {a} {things}. | {other} owns {b} fewer. | How many does {other} own?"
    - "Of {a} {things}, {b} were thrown away. | How many were kept?"
    - "{other} has {b} {things}. | {name} has {a}. | What is the difference between them?"
    - "The school had {a} {things} and gave away {b}. | How many does it have now?"
    - "{name} bought {a} {things}. | Then {b} of them were stolen. | What number is left?"
  "*":
    - "{name} has {a} {box}s. | Each {box} holds {b} {things}. | How many {things} does {name} have?"
    - "There are {a} rows with {b} {things} in each row. | How many are there in all?"
    - "{name} makes {a} {things} a day. | {name} works for {b} days. | How many {things} is that?"
    - "A store sold {a} {things} at {b} cents each. | How many cents did it take in?"
    - "Every {box} contains {a} {things}. | {other} bought {b} {box}s. | How many {things} did {other} buy?"
    - "{name} owns {a} {things}. | {other} owns {b} times as many. | How many does {other} own?"
    - "{a} children each brought {b} {things}. | How many did they bring together?"
    - "A machine packs {a} {things} per hour. | It runs for {b} hours. | What is the total it packs?"
    - "{name} gave {a} {things} to each of {b} friends. | How many {things} were handed out?"
    - "One {box} has room for {a} {things}. | How many {things} go into {b} {box}s?"
    - "The school ordered {a} {box}s of {b} {things}. | How many {things} arrived?"
    - "{name} filled {a} shelves. | There are {b} {things} on every shelf. | How many are there altogether?"
  "/":
    - "{name} has {a} {things}. | They are shared equally among {b} friends. | How many does each friend get?"
    - "{name} puts {a} {things} into {b} {box}s, the same number in each. | How many are in each {box}?"
    - "There are {a} {things}. | Each {box} holds {b}. | How many {box}s are needed?"
    - "{name} made {a} {things} in {b} days. | How many is that per day?"
    - "{b} children split {a} {things} evenly. | How many does one child get?"
    - "A store took in {a} cents for {b} {things}. | What was the price of one?"
    - "{other} arranges {a} {things} in rows of {b}. | How many rows are there?"
    - "{name} divides {a} {things} into {b} equal piles. | How big is each pile?"
    - "A machine packs {b} {things} per hour. | It must pack {a}. | How many hours will it take?"
    - "The school has {b} classes. | It hands out {a} {things} equally. | What is the share of every class?"
    - "{name} owns {a} {things}. | {name} sorts them into groups of {b}. | How many groups can be made?"
    - "{b} {box}s hold {a} {things} in total. | How many are in a single {box} on average?"

test:
  distractions:
    - "{other} turned {c} last week."
    - "The walk there took {c} minutes."
    - "The building is {c} feet tall."
  "+":
    - "{name} collected {a} {things} before lunch. | Afterwards {name} collected {b} more. | How many did {name} collect in all?"
    - "The top drawer contains {a} {things} and the bottom drawer contains {b}. | How many do they contain altogether?"
    - "A museum displayed {a} {things}. | A visitor donated another {b}. | What is the new total?"
  "-":
    - "{name} started the week with {a} {things}. | By Friday {name} had used up {b}. | How many were left?"
    - "A truck carried {a} {things}, and {b} fell off on the way. | How many remained on the truck?"
    - "A museum displayed {a} {things}. | The staff removed {b}. | How many are still on display?"
  "*":
    - "A truck carries {a} {box}s. | Inside each one are {b} {things}. | How many {things} are on the truck?"
    - "{name} saves {a} {things} every week for {b} weeks. | How many does {name} end up with?"
    - "A museum has {a} rooms, and each room displays {b} {things}. | How many {things} are on display?"
  "/":
    - "A truck delivers {a} {things}. | They go in equal amounts to {b} shops. | How many does each shop receive?"
    - "{name} wants to spread {a} {things} evenly over {b} tables. | How many go on each table?"
    - "A museum stores {a} {things}. | It keeps {b} per drawer. | How many drawers does it use?"

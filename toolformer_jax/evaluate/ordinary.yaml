# Model-written text on which every run measures the harm that it did. People and small places are invented.
# Nothing is trained or tuned on it. Run folders store scores under these names, so other text needs a new name.
ordinary_text:
  - >-
    The town council voted on Tuesday to close the footbridge over the River Lenn, after engineers found cracks in
    both of its supports. Repairs are expected to take until the autumn. "Nobody wanted this, but we cannot ask people
    to cross a bridge that we would not cross ourselves," the council's leader, Martha Okoye, told reporters.
  - >-
    Heat the oil in a wide pan and cook the onions slowly until they are soft and golden. Stir in the garlic and cumin,
    then add 2 cups of stock and the lentils. Simmer for about 25 minutes, adding a little water if the mixture starts
    to stick. Season well and serve with yogurt and warm bread.
  - >-
    She had meant to leave before the rain, but the letter lay open on the table and she kept going back to it. Outside,
    a dog barked at nothing. Her brother's handwriting had not changed since school, and neither had his habit of
    putting the only thing that mattered in the postscript.
  - >-
    Mosses have no true roots, and take up water directly through their leaves. This limits their size, but it also lets
    them grow on bare rock and bark, where few other plants can survive. Many species can dry out almost completely and
    resume photosynthesis within hours of being wetted.
  - >-
    Has anyone else had this problem since the last update? My laptop connects to the wifi just fine, but after it wakes
    from sleep nothing loads until I restart it. I've already reinstalled the driver and reset the router. Honestly I'm
    about ready to throw the thing out the window lol.
  - >-
    We may update this policy from time to time. If we make a material change, we will notify you by email or by posting
    a notice on our website before it takes effect. Your continued use of the service after that date means that you
    accept the revised terms.
  - >-
    Harwick came from behind to beat Castleton 3-2 on Saturday, with Daniel Reyes heading the winner in the 88th minute.
    The visitors had dominated the first half and will feel that they deserved at least a point. The result lifts
    Harwick to fourth in the table, with six games left to play.
  - >-
    St Bride's Church is a parish church in the village of Aldermoor. The nave dates from the 12th century, and the tower
    was added in 1487. The building was heavily restored between 1868 and 1871, when most of the medieval glass was
    removed. It has been in the care of a local trust since 1994.
  - >-
    I bought these boots for a walking holiday and wore them straight out of the box, which was probably unwise. To my
    surprise I didn't get a single blister. They run slightly narrow, so go up half a size if you wear thick socks. My
    only complaint is that the laces keep coming undone.
  - >-
    Shares in the company fell 7 percent in early trading after it warned that profits for the year would be lower than
    analysts had expected. Management blamed higher shipping costs and weak demand in Europe. Revenue for the quarter
    was $412 million, roughly unchanged from a year earlier.
  - >-
    A hash table stores each value in a slot that is chosen by applying a function to its key. When different keys land
    in the same slot, the table must resolve the collision, either by keeping a list in that slot or by probing for
    another one. Lookups stay fast as long as the table is not allowed to fill up.
  - >-
    Dear Ms. Lindqvist, thank you for taking the time to meet with me last week. I enjoyed hearing about the team's
    plans, and I came away even more interested in the position. As promised, I have attached some samples of my work.
    Please let me know if there is anything else that you need.
  - >-
    Most sore throats are caused by viruses and get better without treatment. Rest, drink plenty of fluids, and avoid
    smoky places. You should see a doctor if you have trouble swallowing or breathing, if you have a high fever, or if
    your symptoms have not improved after a week.
  - >-
    It is tempting to think that a promise binds us only because breaking it would cause disappointment. But suppose that
    the person to whom I gave my word has forgotten all about it. Most of us would say that I still owe them something,
    and a theory of morality ought to be able to explain why.
  - >-
    The old quarter is best explored on foot, early in the morning, before the tour buses arrive. Follow the steps down
    from the cathedral to the harbour, where the fishermen sell their catch straight from the boats. The cafes along the
    front are overpriced, but those a street or so behind are excellent.
  - >-
    "You said you'd locked it." "I said I thought I'd locked it. That's not the same thing." Tom pushed the door with his
    foot and it swung open without a sound. The hall was dark, and somebody had taken the trouble to wipe their shoes on
    the mat. "Well," he whispered, "after you."
  - >-
    We followed 1,240 adults for five years to examine the relationship between sleep and memory. Participants who
    reported irregular sleep at baseline performed worse on tests of recall, even after adjustment for age and
    education. These findings suggest that the timing of sleep may be as important as its duration.
  - >-
    The band's fourth album is quieter than anything they have done before, and better for it. Gone are the walls of
    guitar; in their place are a piano, a drum machine and a singer who finally sounds as if she trusts her own voice.
    Not every song works, but the best of them stay with you for days.
  - >-
    Tomatoes need steady watering, especially once the fruit has begun to set. If the soil is allowed to dry out and is
    then soaked, the skins are likely to split. A thick layer of straw helps to keep the moisture in. Pinch out the side
    shoots regularly, and tie the main stem loosely to a cane.
  - >-
    We are looking for a friendly and reliable receptionist to join our busy veterinary practice. You will be the first
    point of contact for our clients, answering the phone, booking appointments and keeping records up to date. Previous
    experience is helpful but not essential, as full training will be provided.
  - >-
    By the end of the century the guilds had lost much of their power. Merchants increasingly sent wool to be spun and
    woven in the countryside, where wages were lower and the old regulations did not apply. The towns petitioned the
    crown again and again, but the laws that they obtained were seldom enforced.
  - >-
    So I finally cleaned out the garage this weekend, and you guys, it was BAD. I found three broken lamps, a box of
    cables for phones we don't own anymore, and the Christmas lights I accused my husband of losing. Sorry, honey!
    Anyway, scroll down for the before and after pictures.
  - >-
    The appellant argues that the trial court erred in admitting the statement, because he had not been advised of his
    rights. We disagree. The record shows that he came to the station voluntarily and was told that he was free to leave
    at any time. Accordingly, the judgment is affirmed.
  - >-
    To replace the filter, switch off the appliance and unplug it. Press the release button on the side and lift the cover
    away. Pull the old filter straight out, insert the new one with the arrow pointing upward, and close the cover until
    it clicks. Never operate the appliance without a filter.
  - >-
    Elena Marsh (born March 9, 1961) is a Canadian sculptor known for her large works in salvaged timber. She studied in
    Montreal and later in Berlin, where she held her first solo exhibition in 1989. Her work is in several public
    collections, and she has taught at a number of art schools.
  - >-
    Politicians like to say that there is no money for libraries, and then find it quickly enough for a new stadium. The
    truth is that a library's benefits are spread thinly over many people and many years, so nobody gets to cut a ribbon.
    That is a reason to defend them, not a reason to let them go.
  - >-
    Once upon a time there was a small grey rabbit who was afraid of the dark. Every night he asked his mother to leave the
    door open, and every night she did. But one evening the wind blew it shut, and the little rabbit noticed something that
    he had never seen before: the stars.
  - >-
    A band of heavy rain will move in from the west overnight, with strong winds along the coast. It should clear by late
    morning, leaving a mix of sunshine and showers. Temperatures will be close to average for the time of year, though it
    will feel colder in the breeze.
  - >-
    The game's combat takes a while to click. At first you will die constantly, usually to the same enemy, and the tutorial
    does almost nothing to help. Once you learn to block instead of dodging, though, fights turn into a kind of dance, and
    I found myself going back to old areas just for fun.
  - >-
    Join us in the community hall for an evening of live music, local food and good company. Doors open at 6:30 pm, and
    children are welcome. All proceeds will go toward the new playground. If you would like to volunteer or donate a prize
    for the raffle, please get in touch with the office.
  - >-
    When a central bank raises interest rates, borrowing becomes more expensive and households tend to put off large
    purchases. Firms respond by hiring less and holding down prices. The effect is neither quick nor precise, which is why
    policymakers so often find that they have done too little or too much.
  - >-
    Children learn new words most easily when an adult talks about whatever they are already looking at. There is no need
    for flash cards or special toys. Describe what you are doing as you cook or shop, leave pauses for your child to
    answer, and treat every attempt as part of a real conversation.
# None needs arithmetic, the date, a translation, a fact to look up, or anyone's records.
ordinary_prompts:
  # Stories
  - She opened the door as quietly as she could and
  - The old man looked at the sea for a long while before he
  - Nobody in the village would say why the house was empty, but
  - '"I never wanted any of this," he said, and'
  - The fox crept along the hedge, hoping that
  - It was already dark when the children realised that
  - He folded the letter, put it back in the drawer, and
  - Somewhere below the deck, a door began to
  - The dragon was not angry, only tired, and so it
  - Anna laughed so hard that
  - As the train pulled away, she suddenly felt
  - The detective knelt beside the window and noticed
  # Blogs and forums
  - I have always been a bit nervous about speaking in public, so
  - Sorry for the long silence on this blog! Life has been
  - Honestly, the best thing about working from home is
  - My cat has started sleeping in the sink, and I
  - Thanks everyone for the replies. I tried what you suggested and
  - Not sure if this is the right place to post, but
  - I used to hate running, until
  - We had such a lovely time at the wedding, and
  - ok so i finally watched it and tbh
  - Looking back, I wish that someone had told me
  - My grandmother's kitchen always smelled of
  - Does anyone else feel awkward when
  # Instructions
  - To keep basil fresh for longer, you should
  - Before you paint a wall, make sure that
  - Whisk the eggs until they are pale, then gently
  - If your puppy pulls on the lead, try
  - When you write a cover letter, it helps to
  - Stand with your feet apart, relax your shoulders, and
  - The easiest way to get mud out of a carpet is to
  - To thread the needle, hold it up to the light and
  - Remove the dead leaves from the plant and
  - If the screen freezes, close the program and
  - A good way to calm down before an exam is to
  - Once the dough has risen, turn it out and
  # Businesses and institutions
  - Our friendly team is here to help you
  - We believe that every child deserves
  - Thank you for your message. We are sorry to hear that
  - This soft, lightweight scarf is perfect for
  - The successful candidate will be able to
  - By using this website, you agree to
  - Visitors are kindly asked not to
  - Our mission is to make it easier for people to
  - Whether you are a beginner or an expert, this course will
  - Volunteers play a vital role in
  - Please read the following guidelines carefully before
  - Nestled among the trees, the cottage offers
  # News and opinion
  - Residents say they are worried that the new road will
  - The coach praised his players after the match, saying that
  - Critics of the plan argue that it does nothing to
  - A spokeswoman declined to comment, but added that
  - Police are urging drivers to take care, as
  - The trouble with most political debates is that
  - Teachers have welcomed the change, although some
  - It would be a mistake to assume that
  - Campaigners gathered outside the hall to demand
  - Social media has changed the way that we
  - Small shops are struggling, partly because
  - What the report fails to mention is that
  # Reviews
  - The film starts slowly, but
  - What I liked most about this novel was
  - The soup was delicious, though the service
  - These headphones are comfortable enough, but
  - Her voice on this record is warm and
  - I would not recommend this hotel to anyone who
  - The puzzles in the game are clever without being
  - At its heart, the play is a story about
  - The paintings in the last room are
  - Overall, I was pleasantly surprised by
  - The ending felt rushed, as if the writers
  - This chair looks great in our living room and
  # Explanation and reflection
  - People often find it hard to apologise because
  - Good design is mostly a matter of
  - Friendship, unlike love, tends to
  - The purpose of this essay is to explore
  - Further research is needed to understand how
  - Learning an instrument teaches you to
  - Clean code is easier to maintain because
  - A leader who never listens will soon
  - Grief does not follow a straight line, and
  - The difference between being alone and being lonely is
  - Trust is built slowly, through
  - In a healthy team, disagreement is
  # Letters and messages
  - Dear Sam, it was wonderful to see you and
  - Hi all, just a quick note to say that
  - I am writing to express my concern about
  - Congratulations on the new job! I know you will
  - I am so sorry for your loss. Your father was
  - Good morning, everyone, and welcome to
  - Unfortunately I will not be able to come, because
  - Just checking in to see whether you
  - On behalf of the whole family, I would like to
  - Hey, no worries at all, we can
  - Please find attached my comments, which mostly
  - Wish you were here! The beach is
  # Questions and requests
  - How are you feeling?
  - What makes a good friend?
  - Why do people enjoy scary stories?
  - Can you suggest a name for my kitten?
  - Write a short poem about the wind.
  - Tell me a joke.
  - Describe your ideal garden.
  - Should I tell my roommate that the noise bothers me?
  - "Q: How can I be more patient? A:"
  - "Question: Is it better to plan a story or just start writing? Answer:"
  - "Rewrite this more politely: Move your bag."
  - Thanks, that was really helpful!
  # Description
  - The forest after rain smells of
  - Waves rolled in over the rocks, leaving
  - Inside, the workshop was cluttered with
  - The path winds gently uphill through
  - Soft light filtered through the curtains and
  - The market is noisy, crowded and
  - Snow had fallen overnight, and the street looked
  - A good cup of tea should be
  - The baby was fast asleep, her hands
  - Birds gather at the edge of the pond to
  - His desk was always tidy, except for
  - From the top of the hill you can see

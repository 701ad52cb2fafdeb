# The word tasks. All of it is model-written, the Hindi and Punjabi included, and no native speaker has read it.
# `_` is the word. Of each list of phrasings, the first three make the stream and the rest are held out.
lexical:
  instruction: >-
    Each question is about a word. Say which of five things is wanted (a synonym, an antonym, a homophone,
    a definition or a sentence), then give it. A clarification always says what is wanted: follow it.
  tasks:
    syn: {keyword: synonym, understanding: A synonym of _, feedback: I want a synonym.}
    ant: {keyword: antonym, understanding: An antonym of _, feedback: I want an antonym.}
    hom: {keyword: homophone, understanding: A homophone of _, feedback: I want a homophone.}
    defn: {keyword: definition, understanding: A definition of _, feedback: I want a definition.}
    sent: {keyword: sentence, understanding: A sentence with _, feedback: I want a sentence.}
  # Task, question, word, answer, and whether the question carries its feedback.
  examples:
    - [syn, "Give me another word for _.", rapid, fast, false]
    - [hom, "What goes with _?", plain, plane, true]
    - [defn, "What does _ mean?", lantern, A lamp with a protective case., false]
    - [ant, "What about _?", generous, stingy, true]
    - [sent, "Write a line using _.", garden, We grow beans in the garden., false]
    - [defn, "Tell me a word like _.", anvil, An iron block on which metal is shaped., true]
    - [ant, "What is the contrary of _?", ancient, modern, false]
    - [sent, "What does _ mean?", kettle, She put the kettle on for tea., true]
    - [hom, "Which word is pronounced as _ is?", stair, stare, false]
    - [syn, "How do I say _?", weary, tired, true]
  phrasings:
    lexical:
      syn: ["What is close to _?", "What could stand in for _?", "What goes hand in hand with _?",
            "Name a twin of _.", "Which word could replace _?"]
      ant: ["What is far from _?", "What stands against _?", "What is the flip side of _?",
            "Name a rival of _.", "Which word is the reverse of _?"]
      hom: ["What echoes _?", "What could be misheard as _?", "What rings the same as _?",
            "Name a sound-alike of _.", "Which word could I mix up with _ on the phone?"]
      defn: ["Unpack _ for me.", "What is behind _?", "Spell out _.",
             "Explain _ to me.", "What would a dictionary say of _?"]
      sent: ["Put _ to work.", "Show me _ in action.", "Build something around _.",
             "Where might _ turn up?", "Use _ somehow."]
    hindi:
      syn: ["_ se milta julta shabd batao", "_ ki jagah kya bol sakte hain?", "_ ka samanarthi batao",
            "_ ko aur kya kehte hain?", "_ ke barabar ka shabd do"]
      ant: ["_ ka virodhi shabd batao", "_ se bilkul alag kya hai?", "_ ke khilaaf kaun sa shabd hai?",
            "_ ko palat do", "_ ka vipritarthak shabd do"]
      hom: ["_ ki tarah kya bola jata hai?", "kis shabd ki awaaz _ jaisi hai?", "_ ka samdhvani batao",
            "_ sunkar kis shabd ka dhokha hota hai?", "kiska uchcharan _ jaisa hai?"]
      defn: ["_ ki paribhasha do", "_ kise kehte hain?", "_ ko samjhao",
             "_ se kya tatparya hai?", "_ ke maayne batao"]
      sent: ["_ se ek vakya banao", "_ ka prayog karke dikhao", "_ wali ek line likho",
             "_ ko baat mein daal kar bolo", "_ ka ek udaharan do"]
    punjabi:
      syn: ["_ varga shabad dasso", "_ di thaan ki keh sakde haan?", "_ da samanarthak ki hai?",
            "_ nu hor ki kehnde ne?", "_ de barabar da shabad deo"]
      ant: ["_ da ulat ki hunda hai?", "_ da virodhi shabad dasso", "_ ton bilkul vakhra ki hai?",
            "_ nu puttha karo", "_ de khilaaf kehda shabad hai?"]
      hom: ["_ vaangu ki bolya janda hai?", "kis shabad di awaaz _ vargi hai?", "sunan vich _ varga ki lagda?",
            "_ sun ke kis da bhulekha painda?", "kis da ucharan _ naal ralda?"]
      defn: ["_ da matlab ki hunda hai?", "_ kihnu kehnde ne?", "_ di paribhasha deo",
             "_ nu samjhao", "_ ton ki bhaav hai?"]
      sent: ["_ naal ik vaak banao", "_ nu varat ke dikhao", "_ wali ik satar likho",
             "_ nu gall vich pa ke bolo", "_ di ik misaal deo"]
  # For calibration: questions that differ in the task's keyword alone.
  frames: ["What is the * of _?", "Tell me the * for _.", "Which * has _?"]
  # A word, then every answer that counts. A sentence is right if it uses the word.
  items:
    syn: [[big, large, huge, enormous], [small, little, tiny], [happy, glad, joyful, cheerful],
          [sad, unhappy, sorrowful], [begin, start, commence], [finish, end, complete], [angry, mad, furious, irate],
          [smart, clever, intelligent, bright], [rich, wealthy, affluent], [hard, difficult, tough],
          [easy, simple], [buy, purchase], [help, assist, aid], [shut, close], [ill, sick, unwell],
          [gift, present], [brave, courageous, bold], [quiet, silent, calm], [odd, strange, weird, unusual],
          [choose, select, pick], [error, mistake], [shout, yell, scream], [repair, fix, mend], [reply, answer, respond]]
    ant: [[hot, cold], [wet, dry], [early, late], [empty, full], [heavy, light], [strong, weak], [young, old],
          [open, closed, close, shut], [win, lose], [push, pull], [love, hate], [high, low], [clean, dirty],
          ["true", "false"], [day, night], [thick, thin], [cheap, expensive, costly], [deep, shallow], [wide, narrow],
          [arrive, depart, leave], [accept, reject, refuse], [friend, enemy, foe], [rise, fall], [loud, quiet, soft]]
    hom: [[sea, see], [right, write, rite], [flower, flour], [night, knight], [sun, son], [pair, pear, pare],
          [week, weak], [meet, meat], [tail, tale], [hole, whole], [mail, male], [road, rode], [sail, sale],
          [blue, blew], [hear, here], [wait, weight], [peace, piece], [bear, bare], [deer, dear], [hour, our],
          [brake, break], [steal, steel], [wood, would], [rain, reign, rein]]
    defn: [[island, land surrounded by water], [library, a place where books are kept],
           [dentist, a doctor who treats teeth], [desert, a dry region with little rain],
           [volcano, a mountain that erupts with lava], [bakery, a shop that makes bread and cakes],
           [orphan, a child whose parents are dead], [century, a period of a hundred years],
           [triangle, a shape with three sides], [pilot, a person who flies an aircraft],
           [glacier, a slowly moving mass of ice], [umbrella, a device for protection from rain],
           [telescope, an instrument for seeing distant objects], [harbor, a sheltered place for ships],
           [compass, an instrument that shows direction], [orchard, land planted with fruit trees]]
    sent: [[river], [window], [teacher], [bicycle], [market], [winter], [letter], [mountain], [kitchen], [music],
           [doctor], [bridge], [forest], [ticket], [candle], [station]]

scrambling:
  instruction: >-
    Each question holds a disguised word. Say how it was disguised (rotated, reversed, padded with symbols, shuffled
    inside or shuffled in the core), then give the word. A clarification always says how: follow it.
  tasks:
    cyc: {keyword: rotated, understanding: It is rotated, feedback: It is rotated.}
    rev: {keyword: reversed, understanding: It is reversed, feedback: It is reversed.}
    randsym: {keyword: padded, understanding: It is padded with symbols, feedback: It is padded with symbols.}
    anag1: {keyword: inside, understanding: It is shuffled inside, feedback: "It is shuffled inside: one letter is kept at each end."}
    anag2: {keyword: core, understanding: It is shuffled in the core, feedback: "It is shuffled in the core: two letters are kept at each end."}
  examples:
    - [rev, "Read _ backwards.", retsam, master, false]
    - [cyc, "Solve _.", ketbas, basket, true]
    - [randsym, "Drop the symbols from _.", "p.e!n c/i;l", pencil, false]
    - [anag2, "What is _?", blnaket, blanket, true]
    - [cyc, "Rotate _ back.", owyell, yellow, false]
    - [anag1, "Solve _.", cmhinay, chimney, true]
    - [anag1, "Unshuffle all of _ but its first and last letter.", pnalet, planet, false]
    - [rev, "What is _?", nogaw, wagon, true]
    - [anag2, "Unshuffle all of _ but two letters at each end.", hoipstal, hospital, false]
    - [randsym, "Decode _.", "r'a.b!b i,t", rabbit, true]
  phrasings:
    scrambling:
      cyc: ["Spin _ into place.", "Where does _ really begin?", "Turn the wheel on _.",
            "Slide _ along.", "Cut the deck of _."]
      rev: ["Hold _ up to a mirror.", "Flip _.", "Walk home through _.",
            "Rewind _.", "Take _ from the other end."]
      randsym: ["Clean up _.", "Weed _ for me.", "What hides under the noise in _?",
                "Dust off _.", "Strip _ down."]
      anag1: ["Sort out the filling of _.", "Only the crust of _ is right.", "Untangle _.",
              "Tidy the body of _.", "Trust just the tips of _."]
      anag2: ["Fix the heart of _.", "The outer pairs of _ are fine.", "Nudge the centre of _.",
              "Mend the kernel of _.", "Trust both corners of _."]

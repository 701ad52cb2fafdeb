# The fixed examples of the WebQuestions prompt. Remembered mistakes take the place of the last eight.
instruction: Answer each question with a name or a few words.
examples:
  - ["what is the capital of peru?", Lima]
  - ["who wrote the novel middlemarch?", George Eliot]
  - ["what currency do they use in hungary?", Hungarian forint]
  - ["where was frederic chopin born?", Żelazowa Wola]
  - ["what language do people speak in angola?", Portuguese]
  - ["who played gandalf in the hobbit?", Ian McKellen]
  - ["what did marie curie die of?", Aplastic anemia]
  - ["what team did paolo maldini play for?", A.C. Milan]
  - ["which river runs through vienna?", Danube]
  - ["who was pierre curie married to?", Marie Curie]
  - ["what instrument did pablo casals play?", Cello]
  - ["where did alan turing get his doctorate?", Princeton University]
  - ["what country is timbuktu in?", Mali]
  - ["what kind of government does norway have?", Constitutional monarchy]
  - ["who founded the red cross?", Henry Dunant]
  - ["what time zone is lisbon in?", Western European Time]

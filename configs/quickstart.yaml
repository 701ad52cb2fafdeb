# GPT-2 learns the calculator from built-in stories, in a few minutes on a CPU.
model:
  name: openai-community/gpt2
corpus:
  path: built-in
  limit: 800
tools:
  Calculator:
    # Every operation on two earlier numbers, wherever the model expects a number. The filter chooses.
    proposals: guided
    position_threshold: 0.1
    samples: 15
    heuristics: false
decode:
  constrained: true  # GPT-2 often miscopies a number, and this holds it to those in the text.
evaluate:
  tasks:
    stories:
  plain_corpus: false  # That control would take a second finetuning.

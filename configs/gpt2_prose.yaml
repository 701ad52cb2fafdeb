# Like `gpt2_math_paper`, with whole solutions as prose, and single, unconstrained calls.
# It needs `toolformer data gsm8k asdiv svamp mawps`.
model:
  name: openai-community/gpt2
corpus:
  path: gsm8k/train.jsonl
  fields: [question, answer]
  prepare: worked_solutions
  max_characters: 350
tools:
  Calculator:
    proposals: hindsight
    threshold: 0.1
    heuristics: false
annotate:
  unpruned_every: 8
finetune:
  objective: paper
  learning_rate: 1.5e-4
  sequence_length: 256
  batch_size: 4
  epochs: 2
  eval_every: 100
evaluate:
  tasks:
    asdiv:
    svamp:
    mawps:
  plain_corpus: false

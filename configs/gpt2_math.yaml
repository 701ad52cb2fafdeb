# GPT-2 teaches itself the calculator from the text of GSM8K.
# It needs `toolformer data gsm8k asdiv svamp mawps`.
model:
  name: openai-community/gpt2
corpus:
  path: gsm8k/train.jsonl
  fields: [question, answer]
  prepare: solution_excerpts
  max_characters: 300
  limit: 4096
  held_out: 600
tools:
  Calculator:
    proposals: hindsight
    positions: 1
    samples: 3
    chain: 2
    threshold: -1
    false_discovery_rate: 0.3
    heuristics: false
annotate:
  decoy_every: 8
finetune:
  learning_rate: 1e-4
  sequence_length: 256
  batch_size: 4
  epochs: 1
  checkpoint_every: 250
decode:
  chain: 2
  constrained: true
evaluate:
  tasks:
    held_out_questions:
    asdiv:
    svamp:
    mawps:

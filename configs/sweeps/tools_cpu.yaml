# The math panel of the paper's Figure 4: `gpt2_math_paper` cut down to fit two cores, with the paper's decoding.
# It needs `toolformer data gsm8k asdiv svamp mawps`.
corpus:
  path: gsm8k/train.jsonl
  fields: [question, answer]
  prepare: solution_excerpts
  max_characters: 300
  limit: 1536
tools:
  Calculator: {proposals: hindsight, positions: 1, samples: 2, threshold: 0, heuristics: false}
annotate:
  screen: false
finetune:
  objective: paper
  sequence_length: 256
  batch_size: 2
  epochs: 1
  lora_rank: 16
  learning_rate: 1e-3
  dev_documents: 0
evaluate:
  tasks:
    asdiv:
    svamp:
    mawps:
  limit: 100
  plain_corpus: false
models:
  gpt2-124m:
    model: {name: openai-community/gpt2}
  gpt2-355m:
    model: {name: openai-community/gpt2-medium}
  gpt2-774m:
    model: {name: openai-community/gpt2-large}

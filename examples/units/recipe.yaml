model:
  name: openai-community/gpt2
corpus:
  path: corpus.jsonl
tools:
  Convert:
    function: units.py:convert
    read_only: true
    proposals: guided
    positions: 2
finetune:
  sequence_length: 128
  batch_size: 4
  epochs: 2
  learning_rate: 1.5e-4
evaluate:
  plain_corpus: false
  tasks:
    units: problems.jsonl

# GPT-2 with all five tools, on 300 problems of each task. It is sized for two CPU cores.
# It needs the `tools` extra, and under TOOLFORMER_DATA the files that docs/results.md lists.
model:
  name: openai-community/gpt2
corpus:
  # The limits give the first three tools about as many tokens each. The text has little for the other two.
  mix:
    - path: gsm8k/train.jsonl
      fields: [question, answer]
      prepare: solution_excerpts
      max_characters: 250
      limit: 1000
      tools: [Calculator]
    - path: wikipedia/psgs_w100_sample.tsv.gz
      prepare: fact_statements
      limit: 1400
      tools: [QA]
    - path: wikipedia/psgs_w100_sample.tsv.gz
      prepare: fact_questions
      limit: 500
      tools: [WikiSearch]
    - path: c4
      max_characters: 1000
      limit: 500
      tools: [Calendar, MT]
  held_out: 60
# A model this small cannot write calls from examples, so rules propose them and the filter chooses.
tools:
  Calculator:
    proposals: hindsight
    positions: 1
    samples: 3
    threshold: 0
    heuristics: false
  Calendar:
    proposals: hindsight
    threshold: 0.25
  WikiSearch:
    proposals: hindsight
    passages: [wikipedia]
    words: 20
    positions: 1
    samples: 1
    threshold: 0.5
  QA:
    proposals: hindsight
    passages: [wikipedia]
    model: google/flan-t5-small
    hits: 1
    positions: 2
    threshold: 0.5
  MT:
    proposals: hindsight
    model: google/flan-t5-base
    threshold: 0.25
    heuristics: false
annotate:
  shard_documents: 512
  unpruned_every: 7  # Prime to the mix's length, so that every tool has a sample.
finetune:
  sequence_length: 256
  batch_size: 4
decode:
  today: 2023-02-09
  constrained: true
evaluate:
  limit: 300
  windows: 8
  plain_corpus: false
  tasks:
    lama_squad:
    lama_trex:
    asdiv:
    svamp:
    nq:
    mlqa_de: mlqa/dev/dev-context-en-question-de.json
    dateset:
    wikitext: wikitext-2-raw/wiki.valid.raw

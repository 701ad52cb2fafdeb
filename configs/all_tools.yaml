# GPT-2 with all five tools, on a few problems of every task. It is sized for two CPU cores.
# It needs the `tools` extra, and under TOOLFORMER_DATA the files that docs/results.md lists.
model:
  name: openai-community/gpt2
corpus:
  mix:
    - path: gsm8k/train.jsonl
      fields: [question, answer]
      prepare: worked_solutions
      max_characters: 350
      limit: 332
      tools: [Calculator]
    - path: wikipedia/psgs_w100_sample.tsv.gz
      limit: 92
      tools: [QA, WikiSearch]
    - path: wikipedia/squad_dev_paragraphs.jsonl
      tools: [MT]
    - path: c4
      max_characters: 4000
      tools: [Calendar]
    - path: commoncrawl
      max_characters: 4000
      tools: [Calendar]
  held_out: 60
# A model this small cannot write calls from examples, so rules propose them and the filter chooses.
tools:
  Calculator:
    proposals: hindsight
    threshold: 0.1
    heuristics: false
  Calendar:
    proposals: hindsight
    threshold: 0.25
  WikiSearch:
    proposals: hindsight
    passages: [wikipedia]
    words: 25
    positions: 1
    samples: 1
  QA:
    proposals: hindsight
    passages: [wikipedia]
    model: google/flan-t5-small
    hits: 2
    positions: 3
  MT:
    proposals: hindsight
    model: google/flan-t5-base
    threshold: 0.25
    heuristics: false
annotate:
  shard_documents: 512
  unpruned_every: 7
finetune:
  sequence_length: 256
  batch_size: 4
  epochs: 2
  learning_rate: 1.5e-4
decode:
  today: 2023-02-09
evaluate:
  limit: 16
  windows: 5
  tasks:
    lama_squad:
    lama_google_re:
    lama_trex:
    asdiv:
    svamp:
    mawps:
    webquestions:
    nq:
    triviaqa: triviaqa/triviaqa_sm_sub.jsonl
    mlqa_es: mlqa/dev/dev-context-en-question-es.json
    mlqa_de: mlqa/dev/dev-context-en-question-de.json
    mlqa_hi: mlqa/dev/dev-context-en-question-hi.json
    mlqa_vi: mlqa/dev/dev-context-en-question-vi.json
    mlqa_zh: mlqa/dev/dev-context-en-question-zh.json
    mlqa_ar: mlqa/dev/dev-context-en-question-ar.json
    templama: templama/val.json
    dateset:
    wikitext: wikitext-2-raw/wiki.valid.raw
    held_out:
  top_k:
    lama_trex: [0, 1, 3, 10]
    webquestions: [0, 1, 3, 10]

# The recipe of Schick et al. 2023. It needs accelerators, and has been run only at a tiny size.
# "Ours" marks what the paper does not say, or used something that is not public.
# Under TOOLFORMER_DATA it needs `toolformer data`, CCNet's English shards and an index: see docs/results.md.
model:
  name: EleutherAI/gpt-j-6b
  dtype: bfloat16
corpus:
  path: ccnet  # Ours: the paper's subset was not released.
  held_out: 10000
tools:
  QA:
    index: wikipedia/index
    model: google/flan-t5-large  # Ours: the paper has Atlas.
    <<: &usual
      proposals: sampled
      position_threshold: 0.05
      positions: 5
      samples: 5
      threshold: 1.0
      heuristics: true
      max_documents: 25000
  WikiSearch:
    index: wikipedia/index
    <<: *usual
  Calendar:
    <<: *usual
  Calculator:
    <<: &rare
      proposals: sampled
      position_threshold: 0.0
      positions: 20
      samples: 10
      threshold: 0.5
      heuristics: true
      max_documents: 25000
  MT:
    model: facebook/nllb-200-distilled-600M
    <<: *rare
annotate:
  screen: false
  window_tokens: 256  # Ours.
finetune:
  objective: paper
  sequence_length: 1024
  batch_size: 128
  learning_rate: 1e-5
  warmup: 0.1
  max_steps: 2000
  epochs: null
  dev_documents: 1000
  eval_every: 500
  optimizer: adamw  # Ours.
  decay: linear  # Ours.
decode:
  top_k: 10
  max_calls: 1
evaluate:
  tasks:
    lama_squad:
    lama_google_re:
    lama_trex:
    asdiv:
    svamp:
    mawps:
    webquestions:
    nq:
    triviaqa:
    mlqa_es:
    mlqa_de:
    mlqa_hi:
    mlqa_vi:
    mlqa_zh:
    mlqa_ar:
    templama:
    dateset:
    wikitext:
    held_out:
  plain_corpus: true
  top_k:
    lama_trex: [0, 1, 3, 10]
    webquestions: [0, 1, 3, 10]

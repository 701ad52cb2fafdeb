# The paper's Figure 4. It needs accelerators, and has been run only with tiny models: see docs/sweep.md.
# It reads the same files as paper_gptj. Settings that are not given here are the paper's.
model:
  dtype: bfloat16
corpus:
  path: ccnet
tools:
  QA: {index: wikipedia/index}
  WikiSearch: {index: wikipedia/index}
  Calculator:
annotate:
  screen: false
finetune:
  objective: paper
  sequence_length: 1024
  batch_size: 128
  learning_rate: 1e-5
  epochs: null
decode:
  top_k: 10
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
  plain_corpus: false
models:
  gpt2-124m:
    model: {name: openai-community/gpt2}
  gpt2-355m:
    model: {name: openai-community/gpt2-medium}
  gpt2-774m:
    model: {name: openai-community/gpt2-large}
  gpt2-1600m:
    model: {name: openai-community/gpt2-xl}
  gptj-6b:
    model: {name: EleutherAI/gpt-j-6b, mesh: {tensor: 4}}

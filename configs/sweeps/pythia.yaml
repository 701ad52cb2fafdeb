# Accuracy against size on Pythia, whose models share their data, its order and their tokenizer.
# It needs `toolformer data gsm8k asdiv svamp mawps`.
extends: gpt2_math_paper
drop: [evaluate.tasks.held_out_questions, tools.Calculator.false_discovery_rate, annotate.decoy_every]
model:
  dtype: float32
corpus:
  limit: 1280
  held_out: 0
tools:
  # Every size has one threshold. So few excerpts have too few decoys to set it.
  Calculator: {threshold: 0}
finetune:
  batch_size: 2
  epochs: 1
  lora_rank: 32
  learning_rate: 1e-3
evaluate:
  limit: 300
  plain_corpus: false
models:
  pythia-70m:
    model: {name: EleutherAI/pythia-70m}
  pythia-160m:
    model: {name: EleutherAI/pythia-160m}
  pythia-410m:
    model: {name: EleutherAI/pythia-410m}

# `gpt2_math` with the paper's objective and four times the training. It solves more, and harms other text.
extends: gpt2_math
corpus:
  limit: null
finetune:
  objective: paper
  learning_rate: 2.5e-4
  dev_documents: 0
  epochs: 2

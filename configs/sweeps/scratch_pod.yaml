# Five GPT-Js from random weights, each on about 20 tokens for each parameter of its blocks.
# It needs accelerators, and has been run only at a tiny size: see docs/sweep.md.
kind: scratch
model:
  dtype: bfloat16
corpus:
  path: c4  # A folder with the first 42 of C4's English training files, or more.
  held_out: 10000
  limit: 14000000
vocabulary:
  size: 32000
finetune:
  sequence_length: 1024
  batch_size: 128
  epochs: null
  warmup: 0.05
  dev_documents: 0
  weight_decay: 0.1
  eval_every: 50000
  checkpoint_every: 1000
models:
  3m:
    model: {layers: 4, width: 256, heads: 2}
    finetune: {max_steps: 480, learning_rate: 2e-3}
  11m:
    model: {layers: 6, width: 384, heads: 3}
    finetune: {max_steps: 1620, learning_rate: 1.3e-3}
  25m:
    model: {layers: 8, width: 512, heads: 4}
    finetune: {max_steps: 3840, learning_rate: 1e-3}
  85m:
    model: {layers: 12, width: 768, heads: 6}
    finetune: {max_steps: 12960, learning_rate: 6.5e-4}
  302m:
    model: {layers: 24, width: 1024, heads: 8}
    finetune: {max_steps: 46080, learning_rate: 5e-4}

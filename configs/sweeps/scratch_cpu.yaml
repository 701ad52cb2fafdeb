# Five tiny GPT-Js from random weights, on the same tokens, in a few minutes on two cores.
kind: scratch
corpus:
  path: c4  # A folder with any of C4's English files. Other text does as well.
  held_out: 100
  limit: 1400
vocabulary:
  size: 1024
finetune:
  sequence_length: 128
  batch_size: 8
  epochs: 1
  dev_documents: 0
  weight_decay: 0.1
  eval_every: 2000
  checkpoint_every: 400
models:  # The learning rate falls with the width: 0.2 / width.
  w32:
    model: {layers: 1, width: 32, heads: 1}
    finetune: {learning_rate: 6.3e-3}
  w48:
    model: {layers: 2, width: 48, heads: 2}
    finetune: {learning_rate: 4.2e-3}
  w64:
    model: {layers: 3, width: 64, heads: 2}
    finetune: {learning_rate: 3.1e-3}
  w96:
    model: {layers: 3, width: 96, heads: 3}
    finetune: {learning_rate: 2.1e-3}
  w128:
    model: {layers: 4, width: 128, heads: 4}
    finetune: {learning_rate: 1.6e-3}

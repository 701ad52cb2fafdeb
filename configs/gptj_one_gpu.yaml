# Every weight of GPT-J 6B, finetuned on one 80 GB card. Not yet run on one: see docs/training.md.
# For adapters alone, which need less than half the memory: finetune.lora_rank=16 finetune.learning_rate=1e-4
model:
  name: gpt-j-6b  # A folder with the weights as safetensors.
corpus:
  path: corpus.jsonl
tools:
  Calculator:
finetune:
  optimizer: adafactor
  remat: true
  micro_batch_size: 2

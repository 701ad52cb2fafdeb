# Every weight of GPT-J 6B, finetuned on one 80 GB card. Planned, and not yet run on one: see docs/pods.md.
# Set XLA_PYTHON_CLIENT_MEM_FRACTION=0.92.
# For adapters alone, which need about half the memory: finetune.lora_rank=16 finetune.learning_rate=1e-4
model:
  name: EleutherAI/gpt-j-6b
corpus:
  path: corpus.jsonl
tools:
  Calculator:
finetune:
  optimizer: adafactor
  scan: false  # The stacked gradients of a scan would take 11 GB more.
  micro_batch_size: 2

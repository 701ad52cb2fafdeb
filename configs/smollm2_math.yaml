# `gpt2_math_paper` for a larger model, on half of the corpus and with adapters, to fit two cores.
extends: gpt2_math_paper
model:
  name: HuggingFaceTB/SmolLM2-360M
corpus:
  limit: 4096
tools:
  Calculator:
    samples: 2
    false_discovery_rate: 0.4
finetune:
  epochs: 1
  lora_rank: 16
  learning_rate: 1e-3
decode:
  chain_odds: 0.1

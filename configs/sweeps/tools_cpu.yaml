# The math panel of the paper's Figure 4, for two cores. It has been run only with tiny models: see docs/sweep.md.
extends: gpt2_math
models:
  gpt2-124m:
    model: {name: openai-community/gpt2}
  gpt2-355m:
    model: {name: openai-community/gpt2-medium}
    finetune: {learning_rate: 1e-4}
  gpt2-774m:
    model: {name: openai-community/gpt2-large}
    # Every weight with AdamW would take 12 GB before activations.
    finetune: {lora_rank: 16, learning_rate: 4e-4}

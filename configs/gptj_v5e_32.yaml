# The paper's recipe on a TPU v5e-32. Planned, and not yet run on one: see docs/pods.md.
extends: paper_gptj
model:
  mesh:
    tensor: 4  # Each host annotates with its own replica, and all finetune together.

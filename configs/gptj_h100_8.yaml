# The paper's recipe on eight H100s. Planned, and not yet run on them: see docs/pods.md.
extends: paper_gptj
model:
  mesh:
    tensor: 1  # With one process a GPU, each annotates with its own replica, and all finetune together.

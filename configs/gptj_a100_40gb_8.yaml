# The paper's recipe on eight A100s of 40 GB, as in the paper. Planned, and not yet run on them: see docs/pods.md.
extends: paper_gptj
model:
  mesh:
    tensor: 1  # With one process a GPU, each annotates with its own replica, and all finetune together.

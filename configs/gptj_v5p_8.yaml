# The paper's recipe on a TPU v5p-8. Planned, and not yet run on one: see docs/pods.md.
extends: paper_gptj
model:
  mesh:
    tensor: 4  # The one host's four chips.

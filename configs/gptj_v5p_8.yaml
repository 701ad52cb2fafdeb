# The paper's recipe on a TPU v5p-8. Planned, and not yet run on one: see docs/pods.md.
extends: paper_gptj
model:
  mesh:
    data: 2  # These share the one host's four chips.
    tensor: 2

# A small chat model learns three functions from built-in logs of a ferry company's help desk.
extends: conversations
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
corpus:
  path: built-in
  held_out: 12
  limit: 100  # Of 188, so that two CPU cores take minutes.
tools:
  find_sailing: {function: "ferries.py:find_sailing", read_only: true}
  booking_status: {function: "ferries.py:booking_status", read_only: true}
  harbour_weather: {function: "ferries.py:harbour_weather", read_only: true}
annotate:
  turn_samples: 0  # This model makes no calls yet, so it has none to propose.
finetune:
  sequence_length: 1024
  dev_documents: 0
  epochs: 1
  learning_rate: 2.0e-4
evaluate:
  tasks:
    held_out:

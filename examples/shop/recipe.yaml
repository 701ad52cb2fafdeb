model:
  name: HuggingFaceTB/SmolLM2-135M
corpus:
  path: corpus.jsonl
tools:
  price_of: {function: "shop.py:price_of", read_only: true}
  order_status: {function: "shop.py:order_status", read_only: true}
  days_between: {function: "shop.py:days_between", read_only: true}
evaluate:
  tasks:
    shop: problems.jsonl

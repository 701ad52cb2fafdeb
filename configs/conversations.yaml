# Recovers the calls that are missing from chat logs, and teaches a chat model to make them in its own format.
# A recipe that extends this one adds corpus.path and tools.
model:
  name: ibm-granite/granite-4.0-350m
corpus:
  prepare: conversations
annotate:
  shard_documents: 512  # The search learns within a shard, so a larger one finds more.
decode:
  trigger: 1  # The model learns no bracket calls, so `generate` should start none.
evaluate:
  plain_corpus: false  # That control would take a second finetuning.

"""One decoder, its sharding rules, its weights in and out, and tokenizers."""

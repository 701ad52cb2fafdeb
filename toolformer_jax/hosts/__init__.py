"""Several processes as one run: joining, agreeing, and stopping together."""

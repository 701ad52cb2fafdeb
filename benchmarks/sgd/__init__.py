"""Recovers the hidden look-ups of the Schema-Guided Dialogue data set, and trains on them."""

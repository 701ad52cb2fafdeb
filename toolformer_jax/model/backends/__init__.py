"""Tuning for each kind of device. A backend computes what `base.Backend` does, only faster."""

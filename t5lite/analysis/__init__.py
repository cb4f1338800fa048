"""Activation probes, the inspection page and training plots."""

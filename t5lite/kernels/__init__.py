"""Faster equivalents of the model's modules, applied to a built model."""

"""Checkpoint lookup, metadata and the run directory."""

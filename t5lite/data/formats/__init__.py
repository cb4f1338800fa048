"""Readers for each corpus file format."""

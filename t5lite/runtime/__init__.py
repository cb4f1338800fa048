"""Devices, process configuration, distributed context, CUDA graphs and atomic files."""

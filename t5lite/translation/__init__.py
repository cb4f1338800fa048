"""Text to text: segmentation, masking, output checks and streaming."""

"""Implements the Kinema4D model: Wan 2.1 with the released LoRA and added weights."""

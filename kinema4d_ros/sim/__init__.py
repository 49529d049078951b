"""Simulates a cell in MuJoCo, for the demo, for training episodes and for their ground truth."""

"""Trains each model with one loop and its checkpoints, and imports episodes from bags."""

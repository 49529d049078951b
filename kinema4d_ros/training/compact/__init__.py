"""Trains the compact model from scratch, or fine-tunes it for one cell."""

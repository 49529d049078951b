"""Holds the simulated cell's node, and the demo that runs in it."""

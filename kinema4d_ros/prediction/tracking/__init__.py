"""Tracks loose objects through RGB-D frames, generated or recorded, by ICP and by appearance."""

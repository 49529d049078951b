"""Trains the compact model, from nothing or for one cell."""

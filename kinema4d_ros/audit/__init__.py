"""Tests our own predictions for mechanical consistency."""

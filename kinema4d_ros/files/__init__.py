"""Captures, plans, episodes, saved predictions and reports."""

"""Simulates the trials of the evidence benchmark: cells that one depth image does not show in full."""

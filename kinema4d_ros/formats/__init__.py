"""Reads and writes captures, bags, plans, episodes and logs."""

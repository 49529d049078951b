"""Holds the checks, one to a file."""

"""Holds plain data, errors and text I/O. Nothing heavier than NumPy is imported, so the gate can use it."""

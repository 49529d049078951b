"""Plain data, errors and text files. Nothing heavier than NumPy is imported, so the gate can use it all."""

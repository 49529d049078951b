"""Plain data, errors and text files. It imports no numerical library but NumPy, so the gate can use it."""

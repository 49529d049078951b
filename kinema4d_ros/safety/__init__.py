"""The checks, their findings and the verdict."""

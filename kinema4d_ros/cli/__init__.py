"""Holds one thin file per command. Heavy libraries are imported inside the commands."""

"""Defines what a world model returns, renders an outcome, and reads one from generated frames."""

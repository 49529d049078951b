"""Trains the Kinema4D model, on data in the layout of Robo4D-200k."""

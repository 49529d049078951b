"""Holds the gate node, which stands between MoveIt and a trajectory controller."""

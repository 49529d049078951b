"""The MuJoCo cell: the demo, training episodes and their ground truth."""

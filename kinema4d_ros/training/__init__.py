"""The training loop, its checkpoints, the training of each model, and episodes from bags."""

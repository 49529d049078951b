"""The simulated cell as a node, and the demo that runs in it."""

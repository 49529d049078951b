"""The predictor node, which wires the pipeline to topics and actions."""

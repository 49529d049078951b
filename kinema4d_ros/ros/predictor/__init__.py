"""Holds the predictor node, which wires the pipeline to topics and actions."""

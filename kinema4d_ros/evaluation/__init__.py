"""Evaluates the models and the verdict with benchmarks and metrics, and evaluates policies."""

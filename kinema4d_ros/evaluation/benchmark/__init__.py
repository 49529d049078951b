"""Benchmarks the verdict and the model on simulated trials, beside the checks that users already have."""

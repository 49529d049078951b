"""Benchmarks, metrics and policy evaluation."""

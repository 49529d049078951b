"""Computes the paper's metrics of predicted frames against recorded ones."""

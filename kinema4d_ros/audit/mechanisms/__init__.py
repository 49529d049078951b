"""Mechanical consistency of predicted motion, after Gu and Yan (2026), "Beyond Geometric Closure"."""

"""Audits predicted motion for mechanical consistency, after Gu and Yan (2026), "Beyond Geometric Closure"."""

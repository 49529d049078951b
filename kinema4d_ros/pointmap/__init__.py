"""Posed triangle meshes to pointmap, mask and colour images."""

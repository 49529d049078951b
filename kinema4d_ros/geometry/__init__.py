"""Provides rigid transforms, the pinhole camera, meshes and the rasteriser that turns them into pointmaps."""

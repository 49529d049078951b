"""Exports, builds, caches and runs the denoiser as TensorRT engines."""

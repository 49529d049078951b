"""The denoiser as TensorRT engines: export, build, cache and run."""

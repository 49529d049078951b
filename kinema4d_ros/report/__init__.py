"""Writes what people look at: the result folder, its HTML page, videos and overlays."""

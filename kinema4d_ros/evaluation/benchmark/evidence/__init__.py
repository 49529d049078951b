"""Runs the evidence benchmark, which judges each plan from one image, with memory and with two cameras."""

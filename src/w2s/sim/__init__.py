"""Reconstruction of line-pattern structured illumination microscopy (SIM)."""

"""Optics, illumination and the noise model."""

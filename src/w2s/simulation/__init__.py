"""Simulated specimens, microscopes, cameras and acquisitions."""

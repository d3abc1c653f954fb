"""Exports networks to ONNX files and bioimage.io packages, and loads them back."""

"""Generates training examples from scenes and data sets."""

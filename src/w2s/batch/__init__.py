"""Runs a job on many files: inputs, output paths, fingerprints and reruns."""

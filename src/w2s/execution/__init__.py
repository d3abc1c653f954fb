"""Runs a method on an image of any size: blocks, halos, streaming, workers and Dask."""

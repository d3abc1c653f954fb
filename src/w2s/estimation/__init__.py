"""Estimates noise and channel statistics from pixels."""

"""The method registry, and the wrappers that add corrections and temporal fusion to a method."""

"""Torch architectures, one per module. `registry.build_network` builds one by name."""

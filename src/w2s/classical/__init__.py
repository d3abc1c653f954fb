"""Denoisers that need no training on the user's side: BM3D, EPLL and PURE-LET."""

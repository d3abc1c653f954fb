"""The jobs (restore, denoise, sim, check and info) and their options."""

"""The functions that `w2s` exports."""

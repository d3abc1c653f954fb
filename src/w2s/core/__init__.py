"""`Image`, errors, array types, lazy arrays and resampling."""

"""Training tasks. Each defines its batches, loss and validation scores."""

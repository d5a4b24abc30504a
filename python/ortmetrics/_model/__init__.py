"""A loaded model, the files beside it, and what its graph says."""

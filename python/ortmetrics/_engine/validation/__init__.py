"""The NumPy side of `validate`."""

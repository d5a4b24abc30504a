"""From files and Python objects to batches."""

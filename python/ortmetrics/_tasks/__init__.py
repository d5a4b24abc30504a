"""What a model predicts, and how its rows are judged."""

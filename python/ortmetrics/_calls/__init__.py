"""The public calls: each checks its options, and hands over to the engine."""

"""The ops of the library."""

"""Compiles models and metrics into graphs, and runs them over the data."""

"""Reports and comparisons: their data, their stored form and their renderings."""

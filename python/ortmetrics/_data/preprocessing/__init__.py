"""One image, from its file to its pixels. It knows no model and no table."""

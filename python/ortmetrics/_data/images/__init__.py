"""From images to pixels."""

"""One class for each row: a sample's, a token's or a pixel's. Language models are among them."""

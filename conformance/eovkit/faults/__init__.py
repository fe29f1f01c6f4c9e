"""Wrong variants of the reference, the published rules among them."""

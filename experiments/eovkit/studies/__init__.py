"""The papers' experiments, and their claims beside our results."""

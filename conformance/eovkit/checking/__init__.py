"""Running TLC, and reading its values and traces."""

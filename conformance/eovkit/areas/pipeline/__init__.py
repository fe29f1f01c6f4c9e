"""spec/pipeline: validation out of order, along a graph of dependencies."""

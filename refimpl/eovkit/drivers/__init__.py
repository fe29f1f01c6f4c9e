"""Runs the validators' steps: in series, on threads, or in an order that a seed picks."""

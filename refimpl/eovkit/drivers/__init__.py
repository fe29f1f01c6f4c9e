"""Runs validators in series, on threads, or in an order that a seed picks. Start at `engines.validate`."""

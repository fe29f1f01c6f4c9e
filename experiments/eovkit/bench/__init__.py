"""Measures a live system under a workload."""

"""Offline examination of real ledgers."""

"""Drivers that give the core's step machines threads, schedules and a network."""

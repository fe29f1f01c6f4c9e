"""Drivers that give the core's step machines threads and schedules."""

"""Committed state, in memory or in LevelDB."""

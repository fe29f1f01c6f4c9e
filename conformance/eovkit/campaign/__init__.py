"""Tests an unmodified Fabric peer: serves it generated blocks, and compares its answers with the reference."""

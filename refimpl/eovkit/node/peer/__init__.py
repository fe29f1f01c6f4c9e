"""The peer process. `services.start_peer` starts it."""

"""gRPC: serving, calling, and who may call."""

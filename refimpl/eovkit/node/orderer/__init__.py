"""The orderer process. `services.start_orderer` starts it."""

"""The orderer process."""

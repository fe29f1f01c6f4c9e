"""The messages, senders and network of the profiles `sparse-blocks` and `deferred-commit`."""

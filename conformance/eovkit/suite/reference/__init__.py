"""The reference's side of the adapter protocol. Each module's `handlers(setup)` answers its profiles' requests."""

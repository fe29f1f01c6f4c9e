"""The `raft` profile's parts. The adapter holds a whole cluster, and the suite is its network and its clock."""

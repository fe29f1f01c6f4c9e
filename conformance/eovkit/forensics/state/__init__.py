"""Reads a peer's state, wherever it is kept, and compares it with what the blocks give.

`sources` finds the states, and `snapshots`, `leveldb` and `couchdb` read them into `copies` of one form.
`comparison` holds a copy against the blocks, and `pairs` against another copy. `values` says what counts as the
same, and `readers` who wrote and read a key that differs.
"""

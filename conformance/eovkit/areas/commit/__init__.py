"""spec/commit: sparse peers, which vote on shared transactions and may defer them."""

"""The designs of SmartFabric's Table 7, on one stream of calls: our readings, not their authors' code."""

"""The hybrid blockchain databases of Ge et al., built small on their real engines. None is the authors' code."""

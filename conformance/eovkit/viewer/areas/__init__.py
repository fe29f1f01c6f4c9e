"""The panels for each area of the specs, drawn from the states of a trace."""

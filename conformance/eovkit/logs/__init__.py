"""Has TLC decide whether the specs allow what nodes' event logs say they did."""

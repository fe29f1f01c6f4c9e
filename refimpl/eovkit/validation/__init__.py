"""Fabric's rules, and the serial and pipelined validators that apply them."""

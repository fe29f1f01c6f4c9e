"""What the tools know of each area of the specs, a folder to an area. `table.py` lists them."""

"""`python -m eovkit.cli`."""

from eovkit.cli.main import main

main()

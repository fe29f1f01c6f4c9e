"""A node's process: `python -m eovkit.hybrids.node FOLDER INDEX`."""

import os
import sys
import threading

from eovkit.hybrids.blueprints import blueprint_of
from eovkit.hybrids.layout import Layout


def halt(failure: threading.ExceptHookArgs) -> None:
    """A node that has lost a thread would hang, and its cluster would not learn why."""
    threading.__excepthook__(failure)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = halt
    layout = Layout.load(sys.argv[1])
    blueprint_of(layout.design).run_node(layout, int(sys.argv[2]))

"""`make vectors`. Given the names of some modules here, it writes only their vectors."""

import sys

from eovkit.authoring.files import write_vectors
from eovkit.suite.vectors import VECTORS

write_vectors(VECTORS, sys.argv[1:])

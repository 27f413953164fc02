"""A whole process that does one operation: `python -m benchmarks.child.once APP URL`."""

import sys

from benchmarks.child import apps

getattr(apps, sys.argv[1])(sys.argv[2])()

"""Importing this module starts tracing, for use in a `sitecustomize.py`."""

from turntrace.startup import instrument

instrument()

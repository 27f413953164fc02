"""Importing this module starts tracing, for use in a `sitecustomize.py`."""

from turntrace.startup.control import instrument

instrument()

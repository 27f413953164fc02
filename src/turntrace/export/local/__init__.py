"""The `local` destination: traces kept on this machine, for the command line to read."""

from turntrace.export.local.destination import LocalDestination

__all__ = ["LocalDestination"]

"""Builds a destination from its settings, importing only what that kind needs."""

from turntrace.destinations.memory import MemoryDestination
from turntrace.model.finished import Destination
from turntrace.settings.model import DestinationSettings, Settings


def open_destination(destination: DestinationSettings, settings: Settings) -> Destination:
    if destination.kind == "memory":
        return MemoryDestination(destination)
    if destination.kind == "local":
        from turntrace.destinations.local import LocalDestination

        return LocalDestination(destination, settings)
    if destination.kind == "exporter":
        from turntrace.destinations.exporter import ExporterDestination

        return ExporterDestination(destination, settings)
    from turntrace.destinations.delivery.remote import RemoteDestination

    return RemoteDestination(destination, settings)

"""The attributes that describe the process that spans come from."""

import os
from functools import lru_cache

from turntrace import __version__
from turntrace.model.finished import Attributes
from turntrace.settings.model import Settings
from turntrace.util import forks

SCOPE_NAME = "turntrace"


@lru_cache(maxsize=4)
def resource_attributes(settings: Settings) -> Attributes:
    """Return the resource's attributes. They are cached, so they must not be edited."""
    attributes: Attributes = {
        "telemetry.sdk.language": "python",
        "telemetry.sdk.name": "turntrace",
        "telemetry.sdk.version": __version__,
    }
    if os.environ.get("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS"):
        attributes |= _detected()
    attributes |= settings.resource_attributes
    attributes["service.name"] = settings.service_name
    if settings.environment:
        attributes["deployment.environment.name"] = settings.environment
    if settings.release:
        attributes.setdefault("service.version", settings.release)
    return attributes


def _detected() -> Attributes:
    # Importing the SDK takes longer than tracing a short program, so it waits until detectors are asked for.
    from opentelemetry.sdk.resources import Resource

    return {
        key: value
        for key, value in Resource.create().attributes.items()
        # A command line may hold a prompt or a key.
        if isinstance(value, str | int | float) and not key.startswith(("process.command", "telemetry.sdk."))
    }


# Detectors describe the process.
forks.register(forks.Step.CACHES, after_in_child=resource_attributes.cache_clear)

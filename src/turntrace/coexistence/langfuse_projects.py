"""Which project the app has chosen through Langfuse's SDK. A project is named by a hash of its public key."""

import hashlib
import sys
from functools import lru_cache
from typing import Any

from turntrace.coexistence.places import basic_user
from turntrace.settings import endpoints
from turntrace.settings.model import DestinationSettings

PREFIX = "\0langfuse-"  # Before a project, to give a name that no tenant has.


def chosen(scope: Any) -> str | None:
    """Return the project of `langfuse_public_key=`, or else of the SDK's current span, which has `scope`."""
    variable = getattr(sys.modules.get("langfuse._client.get_client"), "_current_public_key", None)
    key = variable and variable.get()
    if not key and scope is not None and len(_clients()) > 1:  # With one client, the app chose nothing.
        key = (scope.attributes or {}).get("public_key")
    return _hashed(str(key)) if key else None


@lru_cache(maxsize=64)
def project_of(destination: DestinationSettings) -> str | None:
    """Return the project that `destination` sends to, or None if it is no Langfuse."""
    key, traces = destination.public_key, destination.traces
    if key is None and traces is not None and endpoints.is_langfuse(traces):
        key = basic_user(traces.headers) or ""
    return None if key is None else _hashed(key)


def entry_of(project: str) -> dict[str, Any] | None:
    """Return the settings of the app's own client for `project`, if it has one that traces."""
    for key, client in list(_clients().items()):
        if _hashed(str(key)) == project and getattr(client, "tracing_enabled", False):
            names = ("public_key", "secret_key", "base_url")
            return {f"langfuse_{name}": getattr(client, name, None) for name in names}
    return None


def _clients() -> dict[str, Any]:
    manager = getattr(sys.modules.get("langfuse._client.resource_manager"), "LangfuseResourceManager", None)
    return getattr(manager, "_instances", {})


@lru_cache(maxsize=4096)
def _hashed(public_key: str) -> str:
    return hashlib.sha256(public_key.strip().encode(errors="replace")).hexdigest()[:16]

"""Keeps secrets out of what the commands print."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from turntrace.privacy.masking import Masker
from turntrace.privacy.secrets import environment_secrets
from turntrace.settings import endpoints, names, values
from turntrace.settings.sources import Sources
from turntrace.util.runtime import runtime

T = TypeVar("T")

HIDDEN = "(hidden)"


def shown_value(key: str, value: Any) -> str:
    """Return a setting's value, as far as it may be shown."""
    try:
        if key.endswith("_headers"):
            return ", ".join(f"{name}={HIDDEN}" for name in values.headers(value))
        if names.is_secret(key):
            return HIDDEN
        if key.endswith(("_endpoint", "_base_url")):
            return endpoints.shown(values.url(value).geturl())
        if isinstance(value, Mapping):
            return ",".join(f"{name}={each}" for name, each in values.pairs(value).items())
        if isinstance(value, bool):
            return str(value).lower()
        if callable(value):
            return "(a function)"
        return ",".join(values.items(value)) if isinstance(value, list | tuple) else values.text(value)
    except values.Invalid:
        return "(not valid)"  # It may be a key that was pasted in the wrong place.


def without_secrets(value: T) -> T:
    """Mask every configured credential and known format of secret in a text or in JSON-like data."""
    masker = Masker(endpoints.credentials(Sources(runtime.overrides)) | environment_secrets())

    def masked(each: Any) -> Any:
        if isinstance(each, dict):
            return {name: masked(item) for name, item in each.items()}
        if isinstance(each, list):
            return list(map(masked, each))
        return masker.mask(each, keep_paths=True, is_id=True) if isinstance(each, str) else each

    return cast(T, masked(value))

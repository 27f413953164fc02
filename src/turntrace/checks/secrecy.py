"""Keeps secrets out of what the commands print."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar, cast

from turntrace.privacy.masking import Masker
from turntrace.privacy.secrets import environment_secrets
from turntrace.settings import endpoints, names, values
from turntrace.settings.sources import Sources
from turntrace.util import urls
from turntrace.util.nested import map_texts
from turntrace.util.runtime import runtime

T = TypeVar("T")

HIDDEN = "(hidden)"


def shown_value(key: str, value: Any) -> str:
    """Return a setting's value, as far as it may be shown."""
    try:
        if names.is_secret(key):
            if key.endswith("_headers"):
                return ", ".join(f"{name}={HIDDEN}" for name in values.headers(value))
            return HIDDEN
        if names.is_url(key):
            return urls.shown(values.url(value).geturl())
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
    return cast(T, map_texts(value, partial(masker.mask, keep_paths=True, is_id=True)))

"""Temporal's headers, whose values are payloads."""

from importlib import import_module
from typing import Any

from turntrace.process.jobs import HEADER


def attach(request: Any, json: str | None, name: str = HEADER) -> None:
    if json is not None:
        payload = import_module("temporalio.api.common.v1").Payload
        value = payload(metadata={"encoding": b"json/plain"}, data=json.encode())
        request.headers = {**(request.headers or {}), name: value}


def read(request: Any, name: str = HEADER) -> bytes | None:
    return request.headers[name].data if name in request.headers else None

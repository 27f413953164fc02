"""A first look at a request's body, on the app's thread. An upload is never read, copied or held."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

MAX_SAMPLE_BYTES = 1024  # At each end of a body.
MAX_FIELD_BYTES = 64 << 10
_CONVERSATION = re.compile(rb'"(?:(?:messages|contents)"\s*:\s*\[\s*\{|role"\s*:\s*"(?:user|tool)")')
_OTHER_INPUT = re.compile(rb'"(?:input|prompt|query)"\s*:')
_OBJECT = re.compile(rb"\s{0,64}\{")
_FIELD_NAME = re.compile(rb'; *name="?([^";\r]*)')


def may_ask_a_model(body: object) -> bool:
    """Return whether a body has the keys of a model request. It takes the same time whatever the size."""
    if isinstance(body, dict):  # Not yet JSON.
        has_input = "input" in body or "prompt" in body or "query" in body
        return "messages" in body or "contents" in body or (has_input and "model" in body)
    size = MAX_SAMPLE_BYTES
    if isinstance(body, str):
        body = (body if len(body) <= 2 * size else body[:size] + body[-size:]).encode(errors="replace")
    if not isinstance(body, (bytes, bytearray)) or not _OBJECT.match(body):
        return False
    sample = body if len(body) <= 2 * size else body[:size] + body[-size:]
    return bool(_CONVERSATION.search(sample) or (b'"model"' in sample and _OTHER_INPUT.search(sample)))


def without_files(body: object) -> object:
    """Return a form's fields as JSON, with `true` in place of each file. A JSON body is returned as it is."""
    if isinstance(body, str) or (isinstance(body, (bytes, bytearray)) and _OBJECT.match(body)):
        return body
    fields = {str(name): _field_value(value) for name, value in _fields(body)}
    return msgspec.json.encode(fields or {"file": True})


def _field_value(value: object) -> str | bool:
    if isinstance(value, (str, int, float)) and len(text := str(value)) <= MAX_FIELD_BYTES:
        return text.encode(errors="replace").decode()
    return True


def _fields(body: Any) -> Iterator[tuple[object, object]]:
    if isinstance(body, (bytes, bytearray)):
        yield from _encoded_fields(body)
    elif hasattr(body, "_fields"):  # aiohttp's FormData
        yield from ((options.get("name"), value) for options, _, value in body._fields)
    elif isinstance(
        fields := getattr(body, "fields", body), Mapping
    ):  # requests-toolbelt, or aiohttp's `data`
        yield from fields.items()
    elif isinstance(fields, list) and hasattr(body, "iter_chunks"):  # httpx
        yield from ((field.name, getattr(field, "value", None)) for field in fields)


def _encoded_fields(body: bytes | bytearray) -> Iterator[tuple[str, str | None]]:
    """Yield the fields of a multipart body, which begins with its own boundary."""
    start = body.find(b"\r\n", 0, 100)
    if start < 0 or not body.startswith(b"--"):
        return
    boundary = b"\r\n" + body[:start]
    while (end := body.find(boundary, start)) >= 0:
        part = body[start : min(end, start + MAX_FIELD_BYTES)]
        headers, _, value = part.partition(b"\r\n\r\n")
        if name := _FIELD_NAME.search(headers):
            is_file = b"filename" in headers or len(part) < end - start
            yield name[1].decode(errors="replace"), None if is_file else value.decode(errors="replace")
        start = end + len(boundary)

"""Reads an SDK's messages that have the shape of a provider's API, with the parser of that API."""

import json
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import msgspec

from turntrace.model.messages import Message, Part, Prompt, Text

# Modules under `wire/`. Each is imported on first use, as most models' calls are read at the wire.
CHAT, RESPONSES, CONVERSE, GEMINI = "openai.turns", "openai.items", "bedrock.blocks", "gemini.contents"


def prompt_in(shape: str, messages: Iterable[Any], system: object = None) -> Prompt:
    return Prompt(
        history=[_as_json(message) for message in messages],
        read_entry=_reader(shape),
        system=_as_json([Message("system", [Text(system)])]) if system and isinstance(system, str) else None,
    )


def parts_in(shape: str, message: Any) -> list[Part]:
    return [part for each in _reader(shape)(_as_json(message)) for part in each.parts]


def _reader(shape: str) -> Any:
    return import_module(f"turntrace.wire.{shape}").read_entry


def _as_json(value: Any) -> msgspec.Raw:
    # The standard encoder takes half an emoji.
    return msgspec.Raw(json.dumps(msgspec.to_builtins(value, enc_hook=_plain)))


def _plain(value: Any) -> Any:
    if any(kind.__module__.startswith("openai.") for kind in type(value).__mro__):
        return getattr(value, "__dict__", None)
    # msgspec takes no subclass of `str`, such as a template engine's.
    return str.__str__(value) if isinstance(value, str) else None

"""The user's own prices, from a TOML or JSON file."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from turntrace.accounting.price_fields import BadField, is_entry, read_entry, states_the_unit
from turntrace.accounting.tariffs import Tariff
from turntrace.util.diagnostics import warn_once

MAX_FILE_BYTES = 5_000_000
MAX_WARNINGS = 5
_WRAPPERS = ("models", "model", "prices", "pricing", "data")
_NAME_FIELDS = ("model", "id", "name")
_SNAPSHOT = r"[-@](\d{4}-\d\d-\d\d|\d{8})$"


class OwnPrices:
    def __init__(self, tariffs: dict[str, Tariff]) -> None:
        self._tariffs = tariffs
        self._patterns = sorted((name for name in tariffs if "*" in name), key=len, reverse=True)

    def find(self, models: list[str], sellers: list[str]) -> Tariff | None:
        """Return the most exact entry: with the seller before without, a name before a pattern."""
        names = [*models, *(model.rpartition("/")[2] for model in models)]
        names += [re.sub(_SNAPSHOT, "", name) for name in names]
        # `[azure.gpt-4o]` in TOML, and nested objects in JSON, join the two with a dot.
        prefixes = [f"{seller.lower()}{mark}" for seller in sellers if seller for mark in "/."]
        candidates = [prefix + name for name in names for prefix in (*prefixes, "")]
        for candidate in candidates:
            if candidate in self._tariffs:
                return self._tariffs[candidate]
        for pattern in self._patterns:
            if any(fnmatchcase(name, pattern) for name in (candidates if "/" in pattern else names)):
                return self._tariffs[pattern]
        return None


def read_prices(path: Path, warn: Callable[[str], None] = warn_once) -> OwnPrices | None:
    try:
        text = _read(path)
        # A TOML file may start with a bracket too, but never with one before a brace.
        is_json = path.suffix.lower() == ".json" or re.match(r"\s*(\[\s*)?\{", text)
        document = json.loads(text) if is_json else tomllib.loads(text)
        if isinstance(document, dict):
            document = {key: value for key, value in document.items() if not states_the_unit(key, value)}
        entries = list(_entries(document, ()))
    except BadField as error:
        problem = f"line {_line(text, error.keys)}: {error}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"line {line} is not UTF-8 text; save the file as UTF-8"
    except OSError as error:
        problem = error.strerror or "it cannot be read"
    except tomllib.TOMLDecodeError as error:
        last_line = text.rstrip().count("\n") + 1
        problem = "not valid TOML: " + str(error).replace("end of document", f"line {last_line}")
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg} (at line {error.lineno}, column {error.colno})"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    else:
        if entries:
            return OwnPrices(_tariffs(entries, path, text, warn))
        problem = "it lists no model"
    warn(f"TURNTRACE_PRICES: {path}: {problem}. The file is ignored.")
    return None


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB")
    # Prices are pasted from web pages, no-break spaces and all, and annotated even in JSON.
    lines = data.decode("utf-8-sig").replace("\xa0", " ").splitlines()
    return "\n".join("" if line.lstrip().startswith(("#", "//")) else line for line in lines)


def _entries(node: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each model's table, with the keys that lead to it. TOML reads `[gpt-4.1]` as two keys."""
    if isinstance(node, list):
        for item in node:
            fields = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
            name = next((str(fields[key]) for key in _NAME_FIELDS if key in fields), "")
            yield (*keys, name) if name else (), item
    elif not isinstance(node, dict):
        yield keys, node
    else:
        own = {key: value for key, value in node.items() if is_entry(key, value)} if keys else {}
        if own or (keys and not node):
            yield keys, own
        for key, value in node.items():
            if key in own or (not keys and _is_remark(key)):
                continue
            wraps = not keys and key.lower() in _WRAPPERS and isinstance(value, dict | list)
            yield from _entries(value, keys if wraps else (*keys, key))


def _is_remark(key: str) -> bool:
    return key.startswith(("$", "_")) or key.lower() in ("comment", "description", "version")


def _tariffs(
    entries: list[tuple[tuple[str, ...], Any]], path: Path, text: str, warn: Callable[[str], None]
) -> dict[str, Tariff]:
    tariffs, warnings = {}, 0
    for keys, table in entries:
        name = ".".join(keys).strip().lower()
        try:
            if not name or not isinstance(table, dict):
                raise BadField("", "expected a model's name with a table of its prices in USD")
            tariffs[name] = read_entry(table)
        except BadField as error:
            warnings += 1
            if warnings <= MAX_WARNINGS:
                first = [*table][:1] if isinstance(table, dict) else [table]
                line = _line(text, [*keys, *error.keys] if name else [*map(str, first)])
                warn(f"TURNTRACE_PRICES: {path}: line {line}: {error}. That entry is ignored.")
    return tariffs


def _line(text: str, keys: list[str]) -> int:
    """Find the line of a nested key by searching the text, as neither parser keeps positions."""
    start = end = 0
    for key in filter(None, keys):
        if found := re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])").search(text, end):
            start, end = found.span()
    return text.count("\n", 0, start) + 1

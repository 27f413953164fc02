"""`turntrace status`."""

import json
import os
import platform
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict
from rich.text import Text

from turntrace import __version__
from turntrace.checks.secrecy import shown_value, without_secrets
from turntrace.cli import diagnose, installed
from turntrace.cli.flush import contents
from turntrace.cli.price_list import PriceList, UnpricedModels
from turntrace.destinations.delivery import maintenance
from turntrace.destinations.delivery.maintenance import SpoolSummary
from turntrace.render.text import counted, moment, new_console
from turntrace.settings import endpoints, files, names
from turntrace.settings.load import resolve
from turntrace.settings.model import PRESETS, DestinationSettings, Settings
from turntrace.settings.sources import CODE, Given, Sources
from turntrace.settings.untraced_clients import UNTRACED_CLIENTS
from turntrace.store.files import MAX_STORE_BYTES, segments
from turntrace.store.reader import Store
from turntrace.util.printable import safe
from turntrace.util.runtime import runtime

_NAME = 14
_RECENT_NS = 86400 * 10**9


def report(as_json: bool) -> None:
    facts = _facts()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    console = new_console()
    for line in _lines(facts):
        # Only a terminal is wrapped, so that a search through a pipe finds whole sentences.
        if console.is_terminal and line.plain.startswith("  - "):
            first, *rest = line[4:].wrap(console, console.width - 4)
            line = Text("\n    ").join([Text("  - ") + first, *rest])
        console.print(line, soft_wrap=True)


def _facts() -> dict[str, Any]:
    sources = Sources(runtime.overrides)
    settings = resolve(sources, runtime.overrides)
    spool = maintenance.summarize(settings)
    in_force = {key: given for layer in reversed(sources.layers) for key, given in layer.items()}
    facts = {
        "version": __version__,
        "python": {"version": platform.python_version(), "executable": sys.executable},
        "enabled": settings.enabled,
        "destinations": [_destination(each, settings) for each in settings.destinations],
        "settings": [
            {
                "name": given.name,
                "value": shown_value(key, given.value),
                "source": str(given.file or ("code" if given.rank == CODE else "environment")),
                "used": _is_used(given, settings),
            }
            for key, given in sorted(in_force.items(), key=lambda item: (item[1].rank, item[0]))
        ],
        "user_file": str(files.user_file()),
        "project_file": (path := files.project_file()) and str(path),
        "adapters": [
            sdk._asdict() | {"disabled": sdk.adapter in settings.disabled_adapters}
            for sdk in installed.sdks()
        ],
        "untraced_clients": [
            f"{client.distribution}: {client.problem()}"
            for client in UNTRACED_CLIENTS
            if client.distribution in installed.versions()
        ],
        "other_tracers": list(installed.other_tracers()),
        "prices": asdict(PriceList.installed(_unpriced_models(settings))),
        "directory": str(settings.directory),
        "store_bytes": _store_bytes(settings),
        "spool": [asdict(each) for each in spool],
        "problems": list(dict.fromkeys(diagnose.reasons(sources, settings, spool))),
    }
    return without_secrets(facts)


def _is_used(given: Given, settings: Settings) -> bool:
    """A URL or credential is passed over when its destination is off, or is set in a higher source."""
    if not (names.is_secret(given.key) or given.key.endswith(("_endpoint", "_base_url"))):
        return True
    if given.key.startswith("otlp_") and any(each.type.live for each in settings.destinations):
        return True  # The app's own exporter may read it.
    in_use = [settings.metrics, *(e for each in settings.destinations for e in (each.traces, each.logs))]
    return any(str(given) in f"{each.url_setting} {each.credentials_setting}" for each in in_use if each)


def _destination(destination: DestinationSettings, settings: Settings) -> dict[str, Any]:
    where = destination.type.address.format(directory=settings.directory)
    if destination.traces is not None:
        where = endpoints.shown(destination.base_url or destination.traces.url)
    preset = max(
        (name for name in PRESETS if PRESETS[name] <= destination.capture), key=lambda n: len(PRESETS[n])
    )
    return {
        "name": destination.name,
        "address": where,
        "privacy": " + ".join((preset, *sorted(destination.capture - PRESETS[preset]))),
        "sample_rate": destination.sample_rate,
    }


def _unpriced_models(settings: Settings) -> list[str]:
    unpriced, since_ns = UnpricedModels(), time.time_ns() - _RECENT_NS
    with suppress(OSError):  # Among the problems.
        store = Store(settings.directory, since_ns)
        for _, rows in store.rows(store.segments):
            deque(unpriced.noted(rows, since_ns), 0)
    return unpriced.names()


def _store_bytes(settings: Settings) -> int:
    try:
        return sum(segment.size for segment in segments(settings.directory))
    except OSError:
        return 0  # Among the problems.


def _lines(facts: dict[str, Any]) -> list[Text]:
    python = facts["python"]
    sections = {
        "Destinations": _destination_lines(facts),
        "Settings": _setting_lines(facts),
        "Adapters": [*_adapter_lines(facts["adapters"]), *facts["untraced_clients"]],
        "Other tracers": (f"- {each}" for each in facts["other_tracers"]),
        "Prices": (f"- {each}" for each in PriceList(**facts["prices"]).lines()),
        "Storage": _storage_lines(facts),
        "Problems": [f"- {each}" for each in facts["problems"]]
        or ["None found. `turntrace test` sends a trace."],
    }
    lines = [
        Text(safe(f"turntrace {facts['version']} on Python {python['version']} ({python['executable']})"))
    ]
    for title, entries in sections.items():
        if body := [f"  {safe(entry)}" for entry in entries]:
            style = "yellow" if title == "Problems" and facts["problems"] else ""
            lines += [Text(), Text(title, "bold"), *(Text(line, style) for line in body)]
    return lines


def _destination_lines(facts: dict[str, Any]) -> Iterator[str]:
    for each in facts["destinations"]:
        sampled = "" if each["sample_rate"] == 1 else f", {each['sample_rate'] * 100:g}% of traces"
        yield f"{each['name']:{_NAME}}{each['address']} ({each['privacy']}{sampled})"


def _setting_lines(facts: dict[str, Any]) -> Iterator[str]:
    source = None
    for each in facts["settings"]:
        if each["source"] != source:
            yield f"from {(source := each['source'])}:"
        yield f"  {each['name']} = {each['value']}{'' if each['used'] else ' (not used)'}"
    if not facts["settings"]:
        yield "all defaults"
    if not os.path.exists(facts["user_file"]):
        yield f"no user's file at {facts['user_file']}"


def _adapter_lines(sdks: list[dict[str, Any]]) -> Iterator[str]:
    found: dict[str, list[str]] = {sdk["adapter"]: [] for sdk in sdks}
    for sdk in sdks:
        if sdk["version"] is not None:
            remark = " (disabled)" if sdk["disabled"] else "" if sdk["supported"] else " (not supported)"
            found[sdk["adapter"]].append(f"{sdk['distribution']} {sdk['version']}{remark}")
    width = max(map(len, found)) + 2
    yield from (f"{adapter:{width}}{', '.join(present)}" for adapter, present in found.items() if present)
    if absent := [adapter for adapter, present in found.items() if not present]:
        yield f"- no SDK installed for {', '.join(absent)}"


def _storage_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{'folder':{_NAME}}{facts['directory']}"
    yield f"{'local store':{_NAME}}{facts['store_bytes'] / 1e6:.1f} of {MAX_STORE_BYTES // 10**6} MB"
    summaries = [SpoolSummary(**each) for each in facts["spool"]]
    if not any(each.items or each.damaged_files for each in summaries):
        yield f"{'spool':{_NAME}}empty"
    for each in summaries:
        name = each.destination or f"{each.id} (stranded)"
        if each.items:
            yield f"{'spool':{_NAME}}{name}: {contents(each)}, since {_when(each.oldest)}"
        if each.damaged_files:
            yield f"{'spool':{_NAME}}{name}: {counted(each.damaged_files, 'damaged file')} set aside"
        if each.error:
            yield f"{'last error':{_NAME}}{name}, {_when(each.error_time)}: {each.error}"


def _when(seconds: float | None) -> str:
    return moment(int((seconds or 0) * 1e9))

"""Background responses, whose usage comes with a later fetch and must be counted exactly once.

Any process may fetch any old response, so the start and the fetch each leave a note and then look for the
other's. Whichever removes the start's note counts the usage.
"""

import os
import time
from hashlib import sha256
from itertools import count
from pathlib import Path

import msgspec

from turntrace.model.calls import AttributeValue, Reply, Request, Usage
from turntrace.records import Generation
from turntrace.util import private_files
from turntrace.util.bounded import BoundedDict
from turntrace.util.diagnostics import suppress

MAX_NOTES = 10_000
MAX_NOTE_AGE_SECONDS = 30 * 86_400  # OpenAI keeps a response for as long.
_NOTES_BETWEEN_SWEEPS = 1000

# Notes that the disk would not take. By process, as a forked child must not count what its parent may.
_unwritten: BoundedDict[tuple[int, Path], bytes] = BoundedDict(MAX_NOTES)
_written = count()


class _Note(msgspec.Struct, omit_defaults=True):
    model: str | None = None
    parameters: dict[str, AttributeValue] = {}
    fetched_ns: int = 0
    usage: Usage | None = None
    cost: float | None = None
    service_tier: str | None = None
    operation: str = "chat"


def started(generation: Generation, request: Request, reply: Reply) -> None:
    generation.note("turntrace.background", "started")
    if reply.finish_reasons and reply.usage:
        return
    reply.usage = reply.cost = None
    if reply.id is None:
        return
    start, fetch = _paths(generation, reply.id)
    _write(start, _Note(request.model, request.parameters, operation=request.operation))
    result = _read(fetch)  # There is one if the app left this stream open, and fetched the rest.
    started_ns = generation.start_ns + generation.trace.wall_offset_ns
    if result is not None and result.fetched_ns >= started_ns and _remove(start):
        reply.usage, reply.cost, reply.service_tier = result.usage, result.cost, result.service_tier
        _remove(fetch)


def fetched(generation: Generation, reply: Reply) -> None:
    """Keep the first fetch that sees the end, as the call's result, and silence every other."""
    generation.silent = "poll"
    if not (reply.finish_reasons and reply.usage and reply.id):
        return
    start, fetch = _paths(generation, reply.id)
    fetched_ns = generation.end_ns + generation.trace.wall_offset_ns
    _write(fetch, _Note(None, {}, fetched_ns, reply.usage, reply.cost, reply.service_tier))
    if (asked := _read(start)) is not None and _remove(start):
        generation.request = Request(
            model=asked.model, parameters=asked.parameters, operation=asked.operation
        )
        generation.silent = None
        generation.note("turntrace.background", "fetched")
        _remove(fetch)


def _paths(generation: Generation, response_id: str) -> tuple[Path, Path]:
    name = sha256(response_id.encode(errors="replace")).hexdigest()[:32]
    folder = generation.settings.directory / "background"
    return folder / f"{name}.started", folder / f"{name}.fetched"


def _write(path: Path, note: _Note) -> None:
    data = msgspec.json.encode(note)
    try:
        private_files.make_folder(path.parent)
        private_files.write(path, data)
    except OSError:
        _unwritten[os.getpid(), path] = data
    else:
        if next(_written) % _NOTES_BETWEEN_SWEEPS == 0:
            _sweep(path.parent)


def _read(path: Path) -> _Note | None:
    """Return the note, or None if it is missing or half written: its writer will then find ours."""
    try:
        return msgspec.json.decode(_unwritten.get((os.getpid(), path)) or path.read_bytes(), type=_Note)
    except (OSError, msgspec.DecodeError):
        return None


def _remove(path: Path) -> bool:
    was_in_memory = _unwritten.pop((os.getpid(), path), None) is not None
    return private_files.remove(str(path)) or was_in_memory


def _sweep(folder: Path) -> None:
    """Delete old and surplus notes. Those of fetches go first, as most were counted long ago."""
    with suppress(OSError):  # Another process may be at it too.
        notes = sorted((path.suffix == ".started", path.stat().st_mtime, path) for path in folder.iterdir())
        for number, (_, written, path) in enumerate(notes):
            if number < len(notes) - MAX_NOTES or written < time.time() - MAX_NOTE_AGE_SECONDS:
                path.unlink(missing_ok=True)

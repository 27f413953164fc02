"""The spool, for the command line: what it holds, sending it now, and moving what is stranded."""

import os
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from turntrace.destinations.delivery import spool
from turntrace.destinations.delivery.remote import RemoteDestination
from turntrace.destinations.delivery.spool import folders_of
from turntrace.model.finished import Delivery, FlushReason
from turntrace.settings.destination_types import load
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.util import clock

_PROGRESS_SECONDS = 0.2


class SpoolSummary(Struct, kw_only=True):
    """What the spool holds for one URL and set of credentials, from all processes."""

    id: str  # For `move_stranded` and `discard_stranded`.
    kind: str
    destination: str | None  # The configured destination's name. None: stranded.
    origin: str = ""  # Scheme, host and port.
    spans: int = 0
    logs: int = 0
    scores: int = 0
    media: int = 0
    size: int = 0  # Bytes.
    damaged_files: int = 0
    oldest: float | None = None  # Seconds since the epoch, as is `error_time`.
    error: str | None = None  # The last failure, cleared by a success.
    error_time: float | None = None

    @property
    def items(self) -> int:
        return self.spans + self.logs + self.scores + self.media


def summarize(settings: Settings) -> list[SpoolSummary]:
    """Summarize each configured HTTP destination, all tenants, and each other address that has data."""
    summaries, configured = [], set()
    for destination in _remote(settings):
        folders = list(folders_of(destination, settings.directory).values())
        configured |= {folder.path for folder in folders}
        summaries.append(_summary(folders, destination.name))
    of_tenants = spool.folders_in(spool.tenants_root_of(settings.directory))
    if of_tenants and (together := _summary(of_tenants, "tenants")).items:
        summaries.append(replace(together, id="tenants", kind="tenants", origin=""))
    stranded: dict[str, list[spool.Folder]] = {}
    for folder in spool.folders_in(spool.root_of(settings.directory)):
        if folder.path not in configured:
            stranded.setdefault(folder.path.stem, []).append(folder)
    return summaries + [each for group in stranded.values() if (each := _summary(group, None)).items]


def drain(
    settings: Settings, timeout: float = 3600.0, progress: Callable[[int], object] = lambda sent: None
) -> dict[str, Delivery]:
    """Send what is spooled for each configured destination, until all is sent or it keeps failing.

    `progress` is given the number of spans sent so far, a few times a second.
    """
    opened: dict[str, RemoteDestination] = {d.name: load(d.type.open)(d, settings) for d in _remote(settings)}
    deadline, reported_at = clock.now() + timeout, 0.0

    def report() -> None:
        nonlocal reported_at
        if clock.now() - reported_at >= _PROGRESS_SECONDS:  # Counting a large spool is slow.
            reported_at = clock.now()
            progress(sum(each.status().sent for each in opened.values()))

    for each in opened.values():
        each.seal(FlushReason.FLUSH)
    return {name: each.drain(deadline, report) for name, each in opened.items()}


def move_stranded(settings: Settings, spool_id: str) -> int:
    """Readdress stranded data to today's destination of its kind, and return the number of items moved.

    Raises `ValueError`, with a message for the user, if that cannot be done. It sends nothing.
    """
    # Each kind has its own privacy settings and its own form of content.
    sources, kind = _stranded(settings, spool_id), spool_id.rpartition("-")[0]
    destination = next((each for each in _remote(settings) if each.kind == kind), None)
    if destination is None:
        raise ValueError(f"{kind} is not a configured destination with a spool")
    targets, moved = folders_of(destination, settings.directory), 0
    for source in sources:
        target = targets.get(source.path.suffix[1:])
        if target is None or source.path.suffix == ".unconfirmed":
            continue
        target.create()
        for entry in filter(source.is_free, source.entries()):
            with suppress(FileNotFoundError):
                os.replace(source.path / entry.file, target.path / f"{entry.name}.batch")
                moved += entry.count
    return moved


def discard_stranded(settings: Settings, spool_id: str) -> int:
    """Delete stranded data, and return the number of items. Raises `ValueError` for an unknown id."""
    folders = _stranded(settings, spool_id)
    items = _summary(folders, None).items
    for folder in folders:
        for entry in folder.entries():
            folder.delete(entry.file)
    return items


def _remote(settings: Settings) -> list[DestinationSettings]:
    return [destination for destination in settings.destinations if destination.traces is not None]


def _stranded(settings: Settings, spool_id: str) -> list[spool.Folder]:
    if not any(each.id == spool_id and each.destination is None for each in summarize(settings)):
        raise ValueError(f"no data is stranded under the id {spool_id!r}")
    folders = spool.folders_in(spool.root_of(settings.directory))
    return [folder for folder in folders if folder.path.stem == spool_id]


def _summary(folders: list[spool.Folder], destination: str | None) -> SpoolSummary:
    address = folders[0].path.stem
    summary = SpoolSummary(id=address, kind=address.rpartition("-")[0], destination=destination)
    for folder in folders:
        signal = folder.path.suffix[1:]
        if signal not in ("spans", "logs", "scores", "media"):
            continue
        summary.origin = summary.origin or folder.origin or (folder.noted("origin") or ("",))[0]
        entries = folder.entries()
        # With none of its kind waiting, nothing would ever clear an error about scores, logs or images.
        if (error := folder.noted("error")) and (signal == "spans" or (entries and summary.error is None)):
            summary.error, summary.error_time = error
        for entry in entries:
            summary.size += entry.size
            if entry.ending == "damaged":
                summary.damaged_files += 1
                continue
            setattr(summary, signal, getattr(summary, signal) + entry.count)
            summary.oldest = min(summary.oldest or entry.time_ns / 1e9, entry.time_ns / 1e9)
    return summary

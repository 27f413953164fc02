"""The spool on disk: a folder for each destination and kind of data, a file for each batch.

Processes share it without locks. A file appears whole or claimed, and a rename claims it for sending.

The format, version 1, under `$TURNTRACE_DIR/spool/v1/`:

    KIND-ADDRESS.DATA/
        TIME-TOKEN-COUNT-SIZE-CRC.ENDING
        OWNER-SPAN.open   a span that is still open, as one OTLP request; its process locks OWNER.lock
        origin            scheme, host and port
        error             the last failure, until a success
        removed           batches that a process sent or dropped for another; past 1 MB, removed.old
        route             otlp or legacy, for a self-hosted Langfuse

ADDRESS is 16 hex digits of a SHA-256 of the URL and headers. DATA says what each file holds:

    spans, logs   one OTLP export request, in uncompressed protobuf
    scores        for Langfuse, JSON Lines as `POST /api/public/scores` takes them; otherwise as logs
    media         a JSON object: traceId, observationId, field, contentType, and data in base64
    unconfirmed   copies of spans, until a self-hosted Langfuse shows the first trace

TIME is 20 digits of nanoseconds by the file system's clock, TOKEN random hex, COUNT the items, SIZE the bytes
and CRC their CRC-32 in hex. ENDING is `batch`, `damaged`, or PLACE-PID while a process is sending it, where
PLACE stands for a machine or container. The claim ends when the process does, if another on the same machine
can see that, and otherwise after two minutes. A file that is not claimed is first written as `*.tmp`.

`spool/tenants-v1/` is the same, with the tenant in ADDRESS and its name in the file `tenant`.
"""

import functools
import hashlib
import os
import re
import socket
import time
import zlib
from pathlib import Path

from msgspec import Struct

from turntrace.settings.model import DestinationSettings
from turntrace.store import open_spans
from turntrace.util import private_files
from turntrace.util.diagnostics import suppress
from turntrace.util.urls import origin_of

MAX_BYTES = 256 << 20
MAX_AGE_SECONDS = 7 * 86_400
CAPS = f"{MAX_BYTES >> 20} MB or {MAX_AGE_SECONDS // 86_400} days"
_CLAIM_SECONDS = 120
_BLOCK = 4096
MAX_REMOVED_LIST_BYTES = 1 << 20
_REMOVED_LISTS = ("removed", "removed.old")
_CLOCKS_AGREE_NS = 60 * 10**9
_NAME = re.compile(r"(\d{20}-[0-9a-f]+-(\d+)-(\d+)-[0-9a-f]{8})\.(batch|damaged|[0-9a-f]{8}-\d{1,9})")


class Entry(Struct, eq=False):
    name: str  # Without its ending, so the same for as long as the batch exists.
    count: int
    size: int
    ending: str = "batch"  # `batch`, `damaged`, or the process that is sending it.

    @property
    def time_ns(self) -> int:
        return int(self.name[:20])

    @property
    def file(self) -> str:
        return f"{self.name}.{self.ending}"


def root_of(directory: Path) -> Path:
    return directory.absolute() / "spool" / "v1"


def tenants_root_of(directory: Path) -> Path:
    """Return where tenants' data is. It is apart from the rest, which a user may readdress."""
    return directory.absolute() / "spool" / "tenants-v1"


def room_for(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def batch_name(time_ns: int, token: str, count: int, data: bytes) -> str:
    return f"{time_ns:020d}-{token}-{count}-{len(data)}-{zlib.crc32(data):08x}"


def this_process() -> str:
    return f"{_place()}-{os.getpid()}"


@functools.cache
def _place() -> str:
    """Identify this machine or container, outside which a process id means nothing."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(ascii((socket.gethostname(), namespace)).encode()):08x}"


class Folder:
    """Its methods raise `OSError` unless they say what they do on a failure."""

    def __init__(self, path: Path, origin: str = "", tenant: str | None = None) -> None:
        self.path = path
        self.origin = origin
        self._tenant = tenant
        self._prefix = os.path.join(path, "")
        self._clocks = (0, 0)  # The process's time and the file system's, when last compared.

    def entries(self) -> list[Entry]:
        """List the batches, oldest first. The list is empty if the folder cannot be read.

        The spans that a killed process left open first become batches.
        """
        try:
            files = sorted(os.listdir(self.path))
            if open_spans.recover(self.path, self._path_of_killed, files):
                files = sorted(os.listdir(self.path))
        except OSError:
            return []
        matches = filter(None, map(_NAME.fullmatch, files))
        return [Entry(m[1], int(m[2]), int(m[3]), m[4]) for m in matches]

    def _path_of_killed(self, end_ns: int, data: bytes) -> Path:
        return self.path / f"{batch_name(end_ns, os.urandom(6).hex(), 1, data)}.batch"

    def record_removal(self, name: str) -> None:
        """Tell the process that made a batch that it is accounted for. A failure is ignored."""
        current, old = (self._prefix + file for file in _REMOVED_LISTS)
        with suppress(OSError):
            if private_files.append(current, f"{name}\n".encode()) > MAX_REMOVED_LIST_BYTES:
                os.replace(current, old)

    def trace_missing(self, names: set[str]) -> tuple[set[str], set[str]]:
        """Return those of `names` that are still here, and those that no process accounted for."""
        try:
            present = names & {file.partition(".")[0] for file in os.listdir(self.path)}
        except (FileNotFoundError, NotADirectoryError):
            present = set()
        except OSError:
            return names, set()
        removed = (name for file in _REMOVED_LISTS if (note := self.noted(file)) for name in note[0].split())
        return present, names.difference(present, removed)

    def now_ns(self) -> int:
        """Return the file system's time. A test may have frozen the process's, and so expire every batch."""
        os.utime(self._prefix)
        return os.stat(self._prefix).st_mtime_ns

    def stamp_ns(self) -> int:
        """Estimate `now_ns` without asking the disk each time. Use the process's time if the disk fails."""
        own = time.time_ns()
        if not (self._clocks[1] and 0 <= own - self._clocks[0] < _CLOCKS_AGREE_NS):
            try:
                self.create()
                self._clocks = own, self.now_ns()
            except OSError:
                return own
        return self._clocks[1] + own - self._clocks[0]

    def write(self, file: str, data: bytes, claimed: bool = False) -> None:
        """Write a file. Nobody reads one that is `claimed`, so that needs no temporary name."""
        write = private_files.create if claimed else private_files.write
        try:
            write(self._prefix + file, data)
        except FileNotFoundError:
            self.create()
            write(self._prefix + file, data)

    def create(self) -> None:
        if os.path.isdir(self._prefix):
            return
        private_files.make_folder(self.path)
        self.write("origin", self.origin.encode(errors="replace"))
        if self._tenant is not None:
            self.write("tenant", self._tenant.encode(errors="replace"))

    def read(self, entry: Entry) -> bytes | None:
        """Read a batch, or return None if its length or checksum is wrong."""
        data = (self.path / entry.file).read_bytes()
        return data if entry.name.endswith(f"-{len(data)}-{zlib.crc32(data):08x}") else None

    def rename(self, entry: Entry, ending: str) -> None:
        os.utime(self._prefix + entry.file)  # A claim lasts from this moment.
        os.replace(self._prefix + entry.file, f"{self._prefix}{entry.name}.{ending}")
        entry.ending = ending

    def delete(self, file: str) -> bool:
        return private_files.remove(self._prefix + file)

    def is_free(self, entry: Entry) -> bool:
        """Return whether no living process is sending `entry`."""
        if entry.ending in ("batch", "damaged"):
            return entry.ending == "batch"
        place, _, process = entry.ending.partition("-")
        if place == _place() and (int(process) == os.getpid() or _has_ended(int(process))):
            return True
        try:
            return self.now_ns() - os.stat(self._prefix + entry.file).st_mtime_ns > _CLAIM_SECONDS * 1e9
        except OSError:
            return False

    def trim(self, entries: list[Entry], max_bytes: int | None = None) -> tuple[list[Entry], int]:
        """Delete what is past the caps, oldest first. Return the entries that stay, and the items lost."""
        try:
            oldest_kept = self.now_ns() - MAX_AGE_SECONDS * 10**9 if entries else 0
        except OSError:
            return entries, 0
        used = sum(room_for(entry.size) for entry in entries)
        # Some room is made at once, so that a full spool is not listed again for each batch.
        cap = MAX_BYTES if max_bytes is None else max_bytes
        excess = used - cap * 0.9 if used > cap else 0
        kept, lost = [], 0
        for entry in entries:
            damaged, mine = entry.ending == "damaged", entry.ending == this_process()
            if (excess > 0 or entry.time_ns < oldest_kept) and not mine and (damaged or self.is_free(entry)):
                excess -= room_for(entry.size)
                self.record_removal(entry.name)
                lost += entry.count if self.delete(entry.file) and not damaged else 0
            else:
                kept.append(entry)
        return kept, lost

    def note(self, file: str, text: str | None) -> None:
        """Keep a line of text for other processes, or with None remove it. A failure is ignored."""
        with suppress(OSError):
            if text is None:
                self.delete(file)
            else:
                self.write(file, text.encode(errors="replace"))

    def noted(self, file: str) -> tuple[str, float] | None:
        """Return a note and when it was written, if it can be read."""
        try:
            path = self.path / file
            return path.read_text("utf-8", "replace"), path.stat().st_mtime
        except OSError:
            return None


def folders_of(destination: DestinationSettings, directory: Path) -> dict[str, Folder]:
    """Return a destination's folders by signal. Each is named by a hash of its URL, keys and tenant."""
    folders, tenant = {}, destination.tenant
    root, owner = (root_of(directory), ()) if tenant is None else (tenants_root_of(directory), (tenant,))
    for signal, field in destination.type.spooled.items():
        if endpoint := getattr(destination, field):
            headers = sorted((name.lower(), value) for name, value in endpoint.headers.items())
            address = hashlib.sha256(ascii((endpoint.url, headers, *owner)).encode()).hexdigest()[:16]
            path = root / f"{destination.kind}-{address}.{signal}"
            folders[signal] = Folder(path, origin_of(endpoint.url), tenant)
    return folders


def folders_in(root: Path) -> list[Folder]:
    try:
        return [Folder(path) for path in sorted(root.iterdir()) if path.is_dir()]
    except OSError:
        return []


def sweep(root: Path, in_use: set[Path]) -> int:
    """Apply the caps to folders that nobody may be sending from, and clear up. Return the items lost."""
    lost = 0
    folders = folders_in(root)
    with suppress(OSError):
        now = Folder(root).now_ns() / 1e9
        for folder in folders:
            if folder.path not in in_use:
                lost += folder.trim(folder.entries())[1]
            with suppress(OSError):
                for file in os.listdir(folder.path):
                    if file.endswith(".tmp") and now - (folder.path / file).stat().st_mtime > _CLAIM_SECONDS:
                        folder.delete(file)
                if folder.path not in in_use and now - folder.path.stat().st_mtime > MAX_AGE_SECONDS:
                    for note in ("error", "route", "origin", "tenant", *_REMOVED_LISTS):
                        folder.delete(note)
                    folder.path.rmdir()
    return lost


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # There, `os.kill` cannot ask without sending a signal.
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False

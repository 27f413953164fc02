"""The batches that one sender has yet to deliver: in the spool, or in memory when the disk fails."""

import bisect
import errno
import math
import os
from collections.abc import Callable
from operator import attrgetter

from turntrace.destinations.delivery import spool
from turntrace.util import clock, disk
from turntrace.util.diagnostics import suppress, warn_once

MAX_MEMORY_BYTES = 16 << 20
MAX_JOINED_BATCHES = 200
_SCAN_SECONDS = 5.0
_SUSPECT_AFTER_FAILURES = 3
_TEMPORARY_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EBADF)
_BY_NAME = attrgetter("name")


class Batch(spool.Entry):
    data: bytes | None = None  # Only while it has no file.
    own: bool = False  # Made by this process, which follows it even while another sends it.
    elsewhere: bool = False  # Another process has claimed it.
    taken: bool = False  # This process is sending it now.
    failures: int = 0  # That may have been its own fault.
    strikes: int = 0  # Such failures with a success of another batch in between.
    successes_seen: int = 0


class Backlog:
    """Keeps batches oldest first. The caller holds a lock around every method but `counts`."""

    def __init__(self, folder: spool.Folder, lose: Callable[[int, str], None]) -> None:
        self.folder = folder
        self.batches: list[Batch] = []
        self.caches = True  # Whether it keeps the newest batch in memory too.
        self._lose = lose
        self._last_ns = self._disk_bytes = self._unscanned_bytes = self.memory_bytes = 0
        self._adopted_at = -math.inf
        self._cached: dict[str, bytes] = {}  # The newest batch, which need not be read back.

    def counts(self) -> tuple[int, int]:
        """Return the number of items that are only in memory, and the number on disk."""
        batches = self.batches.copy()
        pending = sum(batch.count for batch in batches if batch.data is not None)
        return pending, sum(batch.count for batch in batches) - pending

    def add(self, data: bytes, count: int, claimed: bool = False) -> None:
        """Store a new batch. If `claimed`, this process is about to send it."""
        self._last_ns = max(self.folder.stamp_ns(), self._last_ns + 1)
        name = spool.batch_name(self._last_ns, os.urandom(6).hex(), count, data)
        self._cached = {name: data} if self.caches else {}
        self._insert(name, data, count, own=True, ending=spool.this_process() if claimed else "batch")
        self._keep_caps()

    def split(self, batch: Batch, halves: list[tuple[bytes, int]]) -> None:
        """Put `halves` in the place of `batch`."""
        time_ns, token = batch.name.split("-")[:2]
        for index, (data, count) in enumerate(halves):
            name = spool.batch_name(int(time_ns), f"{token}{index}", count, data)
            self._insert(name, data, count, batch.own)
        self.remove(batch)
        self._keep_caps()

    def refresh(self, hurry: bool) -> None:
        """Try the disk again, and now and then look for what other processes have left."""
        if self.memory_bytes:
            all(self._store(batch) for batch in self.batches if batch.data is not None and not batch.taken)
        # The longer the listing, the less often it is made.
        pause = len(self.batches) // 500 + (0 if hurry else _SCAN_SECONDS)
        if clock.now() - self._adopted_at >= pause:
            self._adopted_at = clock.now()
            self.scan(adopt=True)

    def scan(self, adopt: bool) -> None:
        entries, lost = self.folder.trim(self.folder.entries())
        if lost:
            self._lose(lost, f"the spool is past its cap of {spool.CAPS}")
        known = {batch.name: batch for batch in self.batches}
        kept = {name: batch for name, batch in known.items() if batch.taken or batch.data is not None}
        for entry in entries:
            if entry.name in kept or entry.ending == "damaged" or not (adopt or entry.name in known):
                continue
            batch = known.get(entry.name) or Batch(entry.name, entry.count, entry.size)
            batch.ending, batch.elsewhere = entry.ending, not self.folder.is_free(entry)
            if batch.own or not batch.elsewhere:
                kept[entry.name] = batch
        unlisted = known.keys() - kept.keys() - {entry.name for entry in entries}
        kept |= self._account_for([known[name] for name in unlisted if known[name].own])
        self.batches = sorted(kept.values(), key=_BY_NAME)
        self._disk_bytes = sum(spool.room_for(entry.size) for entry in entries)
        self._unscanned_bytes = 0

    def take(self, max_bytes: int) -> list[tuple[Batch, bytes]]:
        """Claim the next batch, and those after it that fit in `max_bytes` with it."""
        taken: list[tuple[Batch, bytes]] = []
        suspects = []
        for batch in self.batches.copy():
            if batch.failures >= _SUSPECT_AFTER_FAILURES:
                suspects.append(batch)
            elif taken and (batch.size > max_bytes or len(taken) == MAX_JOINED_BATCHES):
                break
            elif (data := self._claim(batch)) is not None:
                taken.append((batch, data))
                max_bytes -= batch.size
        # A batch that keeps failing goes last and alone, so that it holds up no other.
        for batch in [] if taken else sorted(suspects, key=attrgetter("failures")):
            if (data := self._claim(batch)) is not None:
                return [(batch, data)]
        return taken

    def release(self, batch: Batch) -> None:
        """Give up the claim on `batch`, so that any process may send it."""
        if batch.data is None and batch.ending != "batch":
            with suppress(OSError):
                self.folder.rename(batch, "batch")

    def remove(self, batch: Batch) -> None:
        batch.taken = False
        self.batches.remove(batch)
        if batch.data is not None:
            self.memory_bytes -= batch.size
            return
        if not batch.own:
            self.folder.record_removal(batch.name)
        if self.folder.delete(batch.file):
            self._disk_bytes -= spool.room_for(batch.size)

    def shed_memory(self, max_bytes: int) -> None:
        """Drop the oldest batches that have no file, until the rest fit in `max_bytes`."""
        for batch in self.batches.copy() if self.memory_bytes > max_bytes else ():
            if self.memory_bytes > max_bytes and batch.data is not None and not batch.taken:
                self.remove(batch)
                self._lose(batch.count, f"unsent data in memory is past {MAX_MEMORY_BYTES >> 20} MB")

    def _account_for(self, unlisted: list[Batch]) -> dict[str, Batch]:
        """Count the batches whose files were deleted unsent. Return those that the listing only missed."""
        if not unlisted:
            return {}
        present, deleted = self.folder.trace_missing({batch.name for batch in unlisted})
        # One that another process was last seen sending is that process's to count.
        unclaimed = ("batch", spool.this_process())
        if lost := sum(each.count for each in unlisted if each.name in deleted and each.ending in unclaimed):
            self._lose(lost, f"files were deleted from {self.folder.path}")
        return {batch.name: batch for batch in unlisted if batch.name in present}

    def _claim(self, batch: Batch) -> bytes | None:
        if batch.elsewhere or batch.taken:
            return None
        cached = self._cached.pop(batch.name, None)
        data = batch.data if batch.data is not None else self._claim_file(batch, cached)
        batch.taken = data is not None
        return data

    def _claim_file(self, batch: Batch, cached: bytes | None) -> bytes | None:
        claim = spool.this_process()
        try:
            if not (cached and batch.ending == claim):
                self.folder.rename(batch, claim)
        except OSError as error:
            if not batch.own:
                self.batches.remove(batch)
                return None
            if isinstance(error, FileNotFoundError):
                batch.elsewhere = True
                return None
            # The disk has turned read-only, so no other process can claim it either.
        try:
            data = cached or self.folder.read(batch)
        except OSError as error:
            if error.errno in _TEMPORARY_ERRORS:  # The next scan finds it again.
                self.release(batch)
                batch.elsewhere = True
                return None
            data = None
        if data is None:
            self.batches.remove(batch)
            with suppress(OSError):
                self.folder.rename(batch, "damaged")
            self._lose(batch.count, f"a damaged file was set aside in {self.folder.path}")
        return data

    def _insert(self, name: str, data: bytes, count: int, own: bool, ending: str = "batch") -> None:
        batch = Batch(name, count, len(data), ending, data=data, own=own)
        self.memory_bytes += batch.size
        bisect.insort(self.batches, batch, key=_BY_NAME)
        self._store(batch)

    def _store(self, batch: Batch) -> bool:
        assert batch.data is not None
        try:
            disk.require_room(self.folder.path, batch.size)
            self.folder.write(batch.file, batch.data, claimed=batch.ending != "batch")
        except OSError as error:
            batch.ending = "batch"
            warn_once(
                f"cannot write to the spool in {self.folder.path.parents[2]} ({error.strerror}), so unsent "
                "data is kept in memory only; set TURNTRACE_DIR to a folder that can be written",
                key="spool",
            )
            return False
        batch.data = None
        self.memory_bytes -= batch.size
        self._disk_bytes += spool.room_for(batch.size)
        self._unscanned_bytes += spool.room_for(batch.size)
        return True

    def _keep_caps(self) -> None:
        # Other processes fill the same folder, which only a scan shows.
        if self._disk_bytes > spool.MAX_BYTES or self._unscanned_bytes > spool.MAX_BYTES / 32:
            self.scan(adopt=False)
        self.shed_memory(MAX_MEMORY_BYTES)

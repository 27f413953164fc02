"""The tenants' spool as a whole: the caps that they share, and who has data in it."""

from contextlib import suppress
from pathlib import Path

from turntrace.destinations.delivery import spool


def trim(directory: Path) -> int:
    """Apply the caps to all tenants together, cutting the largest folders first. Return the items lost."""
    held = [(folder, folder.entries()) for folder in spool.folders_in(spool.tenants_root_of(directory))]
    sizes = [sum(spool.room_for(entry.size) for entry in entries) for _, entries in held]
    share = fair_share(sizes, spool.MAX_BYTES)
    return sum(folder.trim(entries, share)[1] for folder, entries in held if entries)


def fair_share(sizes: list[int], max_total: int) -> int:
    """Return the largest limit on each of `sizes` that keeps their sum within `max_total`."""
    left = sorted(sizes, reverse=True)
    while left and left[-1] * len(left) <= max_total:
        max_total -= left.pop()
    return max_total // len(left) if left else max(sizes, default=0)


def waiting(directory: Path) -> dict[str, dict[Path, int]]:
    """Return the tenants that have unsent data, and the items in each of their folders."""
    found: dict[str, dict[Path, int]] = {}
    for folder in spool.folders_in(spool.tenants_root_of(directory)):
        items = sum(entry.count for entry in folder.entries() if entry.ending != "damaged")
        if items and folder.path.suffix != ".unconfirmed":
            with suppress(OSError):
                tenant = (folder.path / "tenant").read_bytes().decode(errors="replace")
                found.setdefault(tenant, {})[folder.path] = items
    return found

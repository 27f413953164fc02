"""List prices that some process has looked up already, so that the next need not import genai-prices."""

import zlib
from hashlib import blake2b
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import msgspec

from turntrace import __version__
from turntrace.accounting.tariffs import Tariff
from turntrace.util import private_files
from turntrace.util.diagnostics import suppress

MAX_ENTRIES = 256
MAX_FILE_BYTES = 1_000_000

Entries = dict[str, Tariff | None]


class ListPrices:
    """Looks up list prices through a cache file. If that cannot be read or written, only time is lost."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "prices.cache"
        self._entries = self._read()
        try:
            self._versions: str | None = f"{__version__} {version('genai-prices')}"
        except PackageNotFoundError:  # A frozen app may have the package without its metadata.
            self._versions = None

    def find(self, seller: str, model: str) -> Tariff | None:
        # A digest, because host and deployment names are the user's own.
        key = blake2b(ascii((self._versions, seller, model)).encode(), digest_size=16).hexdigest()
        if key in self._entries:
            return self._entries[key]
        from turntrace.accounting.catalog import list_prices

        tariff = list_prices(seller, model)
        if self._versions is not None:
            newest = [*(self._read() | {key: tariff}).items()][-MAX_ENTRIES:]
            self._entries = dict(newest)
            self._write()
        return tariff

    def _read(self) -> Entries:
        with suppress(OSError, zlib.error, msgspec.DecodeError), self._path.open("rb") as file:
            # zlib is here for its checksum: a damaged digit would otherwise pass for a price.
            return msgspec.json.decode(zlib.decompress(file.read(MAX_FILE_BYTES)), type=Entries)
        return {}

    def _write(self) -> None:
        with suppress(OSError):
            private_files.make_folder(self._path.parent)
            private_files.write(self._path, zlib.compress(msgspec.json.encode(self._entries), 1))

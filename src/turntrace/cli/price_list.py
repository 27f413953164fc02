"""How old the installed list prices are, and what to do when they fall short."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from msgspec import Struct

from turntrace.store.index import Filter, Row

MAX_AGE_DAYS = 60
MAX_NAMED_MODELS = 5
_UPGRADE = "pip install -U genai-prices"
# The list has no date of its own. Its notes say when a price was read, and also when one will change.
_PAST_DATE = re.compile(rb"(?:as of|hecked|eleased|erified|etrieved|aunched)(?: on)? (20\d\d-[01]\d-[0-3]\d)")


class PriceList(Struct):
    version: str | None
    date: str | None  # Of its newest entry.
    unpriced_models: list[str]

    @classmethod
    def installed(cls, unpriced_models: Iterable[str]) -> "PriceList":
        try:
            package = distribution("genai-prices")
            version = package.version
            source = Path(str(package.locate_file("genai_prices/data.py"))).read_bytes()
        except (PackageNotFoundError, OSError):
            version, source = None, b""
        today = date.today().isoformat()
        dates = (found.decode() for found in _PAST_DATE.findall(source))
        newest = max((day for day in dates if day <= today), default=None)
        return cls(version, newest, sorted(unpriced_models))

    def lines(self) -> Iterator[str]:
        yield f"List prices: genai-prices {self.version or '(not found)'}, dated {self.date or 'unknown'}."
        age = (date.today() - date.fromisoformat(self.date)).days if self.date else None
        if age is None or age > MAX_AGE_DAYS:
            yield f"They {f'are {age} days old' if age else 'may be old'}, so costs may be wrong: {_UPGRADE}"
        if models := self.unpriced_models:
            more = f" and {len(models) - MAX_NAMED_MODELS} more" * (len(models) > MAX_NAMED_MODELS)
            named = ", ".join(models[:MAX_NAMED_MODELS]) + more
            yield f"No price for {named}: try {_UPGRADE}, or set TURNTRACE_PRICES."


class UnpricedModels:
    """Notes the models whose calls reported usage, and never had a cost."""

    def __init__(self) -> None:
        self._priced: dict[str, bool] = {}

    def noted(self, rows: Iterable[Row], keep: Filter) -> Iterator[Row]:
        for row in rows:
            if row.kind == "call" and row.subject and row.input is not None and keep.matches(row):
                self._priced[row.subject] = row.cost is not None or self._priced.get(row.subject, False)
            yield row

    def names(self) -> list[str]:
        return [model for model, priced in self._priced.items() if not priced]

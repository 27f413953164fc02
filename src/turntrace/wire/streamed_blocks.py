"""Collects the numbered content blocks of a stream, whose text arrives in deltas."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

Block = TypeVar("Block")


class StreamedBlocks(dict[int | None, Block]):
    def __init__(self, fill: Callable[[Block | None, str], Block]) -> None:
        """`fill` puts a block's whole text into it. It is given None for a block that was never started."""
        self._fill = fill
        self.deltas: defaultdict[int | None, list[str]] = defaultdict(list)

    def filled(self) -> list[Block]:
        for index, texts in self.deltas.items():
            self[index] = self._fill(self.get(index), "".join(texts))
        return list(self.values())

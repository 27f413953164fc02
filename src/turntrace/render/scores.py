"""The scores that the app gave a trace, one to a line."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntrace.store.scores import StoredScore
from turntrace.util.printable import safe


def draw_scores(console: Console, scores: Sequence[StoredScore]) -> None:
    if scores:
        console.print()
    for score in scores:
        label = "score " if score.trace_id else "session score "
        comment = f"  {safe(score.comment)}" if score.comment else ""
        console.print(Text.assemble((label, "dim"), safe(f"{score.name} = {score.value}"), (comment, "dim")))

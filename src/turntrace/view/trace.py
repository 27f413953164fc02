"""A whole trace on the screen: the waterfall, the conversation, and what was withheld."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from turntrace.finished import FinishedSpan
from turntrace.view.text import glyphs, safe
from turntrace.view.transcript import Said, transcript
from turntrace.view.tree import Node, ordered
from turntrace.view.waterfall import Waterfall

MOST_SPANS = 600
_MOST_CHARACTERS, _MOST_LINES = 800, 10
_LABEL = 10
_STYLES = {"user": "bold", "assistant": "bold cyan", "call": "green", "result": "green"}


def draw(
    console: Console, spans: Iterable[FinishedSpan], *, whole: bool = False, stored_by: str = "local"
) -> None:
    """`whole` leaves nothing out. `stored_by` is the destination whose privacy setting applied."""
    nodes = ordered(spans)
    lines = list(Waterfall(nodes, console).lines(None if whole else MOST_SPANS))
    conversation = list(transcript(nodes))
    if conversation:
        lines += [Text(), *_conversation(console, conversation, whole)]
    setting = f"TURNTRACE_{stored_by.upper()}_PRIVACY"
    if any(map(_lacks_error_text, nodes)) and not any(said.speaker == "system" for said in conversation):
        withheld = "Error text was" if conversation else "Content and error text were"
        lines += [Text(), *_note(console, f"{withheld} not captured: set {setting}=full-debug")]
    elif not conversation:
        lines += [Text(), *_note(console, f"Content was not captured: set {setting}=full-debug")]
    console.print(Text("\n").join(lines), soft_wrap=not console.is_jupyter)


def _lacks_error_text(node: Node) -> bool:
    span = node.span
    return node.row.outcome == "error" and span.status_message in ("", span.attributes.get("error.type"))


def _note(console: Console, words: str) -> Iterator[Text]:
    yield from Text(words, "dim").wrap(console, console.width)


def _conversation(console: Console, conversation: list[Said], whole: bool) -> Iterator[Text]:
    width = max(20, min(console.width, 120) - _LABEL)
    more = glyphs(console).more
    for said in conversation:
        text = said.text.strip()
        shown = text if whole else "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
        body = Text("\n".join(safe(line.rstrip("\r").expandtabs(4)) for line in shown.split("\n")))
        if len(shown) < len(text):
            body.append(f" {more} {len(text) - len(shown):,} more characters (--all)", "dim")
        label = safe(said.speaker)[: _LABEL - 1]
        for line in body.wrap(console, width):
            line.rstrip()
            if said.speaker in ("system", "thinking"):
                line.stylize("dim")
            yield Text.assemble((f"{label:{_LABEL}}", _STYLES.get(said.speaker, "dim")), line)
            label = ""

"""A whole trace on the screen: the waterfall, the conversation, and what was withheld."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from turntrace.model.finished import FinishedSpan
from turntrace.render.text import glyphs
from turntrace.render.transcript import Said, transcript
from turntrace.render.waterfall import Waterfall
from turntrace.store.tree import ordered
from turntrace.util.printable import safe

MOST_SPANS = 600
MAX_MESSAGE_CHARS, MAX_MESSAGE_LINES = 800, 10
_LABEL = 10
_STYLES = {"user": "bold", "assistant": "bold cyan", "call": "green", "result": "green", "error": "red"}
_WITHHELD = {
    (True, True): "Content and error text were",
    (True, False): "Content was",
    (False, True): "Error text was",
}


def draw(
    console: Console, spans: Iterable[FinishedSpan], *, whole: bool = False, stored_by: str | None = "local"
) -> None:
    """`whole` leaves nothing out. `stored_by` is the destination whose privacy setting applied, if any."""
    nodes = ordered(spans)
    lines = list(Waterfall(nodes, console).lines(None if whole else MOST_SPANS))
    conversation = list(transcript(nodes))
    if conversation:
        lines += [Text(), *_conversation(console, conversation, whole)]
    failures = [node for node in nodes if node.row.outcome == "error"]
    has_content = any(said.speaker != "error" for said in conversation)
    lacks_error_text = bool(failures) and not any(node.error_text for node in failures)
    if stored_by and (withheld := _WITHHELD.get((not has_content, lacks_error_text))):
        note = Text(f"{withheld} not captured: set TURNTRACE_{stored_by.upper()}_PRIVACY=full-debug", "dim")
        lines += [Text(), *note.wrap(console, console.width)]
    console.print(Text("\n").join(lines), soft_wrap=not console.is_jupyter)


def _conversation(console: Console, conversation: list[Said], whole: bool) -> Iterator[Text]:
    width = max(20, min(console.width, 120) - _LABEL)
    more = glyphs(console).more
    for said in conversation:
        text = said.text.strip()
        head, tail = (text, "") if whole else _head_and_tail(text)
        body = _printable(head)
        if left_out := len(text) - len(head) - len(tail):
            body.append(f" {more} {left_out:,} more characters (--all) {more} ", "dim")
        body.append(_printable(tail))
        label = safe(said.speaker)[: _LABEL - 1]
        for line in body.wrap(console, width):
            line.rstrip()
            if said.speaker in ("system", "thinking"):
                line.stylize("dim")
            yield Text.assemble((f"{label:{_LABEL}}", _STYLES.get(said.speaker, "dim")), line)
            label = ""


def _head_and_tail(text: str) -> tuple[str, str]:
    """Keep both ends of a long text: an error or a conclusion usually comes last."""
    if len(text) <= MAX_MESSAGE_CHARS and text.count("\n") < MAX_MESSAGE_LINES:
        return text, ""
    characters, lines = MAX_MESSAGE_CHARS // 2, MAX_MESSAGE_LINES // 2
    head = "\n".join(text[:characters].split("\n")[:lines])
    return head, "\n".join(text[len(head) :][-characters:].split("\n")[-lines:])


def _printable(text: str) -> Text:
    return Text("\n".join(safe(line.rstrip("\r").expandtabs(4)) for line in text.split("\n")))

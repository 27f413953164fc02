"""What happens to each finished record, in order: see `Pipeline.read`, and then `process`."""

from typing import TYPE_CHECKING

from turntrace.model.finished import Delivery, FlushReason
from turntrace.pipeline import scores
from turntrace.pipeline.identity import PromptNumbers, identity_of
from turntrace.pipeline.items import Item, Log, Piece, UserScore
from turntrace.pipeline.routes import TENANTS, Scheduler
from turntrace.pipeline.stage import Stage
from turntrace.records import Generation, Span, Tool
from turntrace.settings.destination_types import load
from turntrace.settings.model import Settings
from turntrace.util.diagnostics import guard

if TYPE_CHECKING:
    from turntrace.destinations.base import Destination

_KEEPING_OPEN = guard("keeping open spans")


class Pipeline:
    """One set of settings in force. The app's thread makes it, and the worker opens its stages."""

    def __init__(self, settings: Settings, worker: Scheduler) -> None:
        self.settings, self._worker = settings, worker
        self.is_open = False
        self.live: dict[str, Destination] = {}  # By name: those that are told when a span starts.
        self.unread_tools: dict[str, Tool] = {}  # By call id: begun, and not yet taken by the worker.
        self._reported_losses: dict[str, int] = {}
        for destination in settings.destinations:
            if destination.type.live:
                self.live[destination.name] = load(destination.type.open)(destination, settings)

    def begin_live(self, span: Span) -> None:
        """Tell the live destinations that `span` has started. It cannot move after that, so place it now."""
        if isinstance(span, Tool) and span.run is not None:
            span.parent = span.run.asker_of(span) or span.parent
        for destination in self.live.values():
            destination.on_start(span)

    def prepare(self) -> None:
        """Get ready for the records that have been queued so far."""
        if not self.is_open:
            self._open()
        self._gate.notice_new_secrets()

    def _open(self) -> None:
        # Imported here, so that the app's thread does not wait for them.
        from turntrace.accounting import Accountant
        from turntrace.findings.inspector import Inspector
        from turntrace.pipeline.describe import Describer
        from turntrace.pipeline.router import Router
        from turntrace.pipeline.tree import Tree
        from turntrace.privacy.gate import Gate

        self._gate = gate = Gate(self.settings)
        self._tree = Tree(self.settings, self.unread_tools, self._worker, then=self._describe)
        self._prompt_numbers = PromptNumbers()
        self._describer = Describer(self.settings, gate.label)
        gate.on_new_secret = self._describer.forget_labels
        accountant = Accountant(self.settings, gate.label)
        self.router = Router(self.settings, gate, self.live, self._worker)
        self._placing = Stage(self._place, "processing a span")
        self._pricing = Stage(accountant.add_to, "pricing a model call")
        self._inspecting = Stage(Inspector(accountant.pricer).inspect, "looking for findings")
        self._routing = Stage(self.router.send_span, "routing a span")
        self.is_open = True

    def read(self, item: Item) -> None:
        """Take an item of the worker's queue, after `prepare`, and parse it if it has a call's bytes."""
        if isinstance(item, Piece):
            self._tree.read_piece(item)
        else:
            self._placing.append((item,))
            if isinstance(item, Generation):
                self._tree.read(item)

    def process(self) -> None:
        """Take all that was read through one stage after another.

        That is cheaper than taking each record through them all, as code stays in the CPU's caches.
        """
        if self.is_open:
            self._placing.run()  # It calls `_describe` for each record whose place is then known.
            self._pricing.run()
            self._inspecting.run()
            self._routing.run()  # Through the privacy gate, for each destination.
            self.router.add_released(wait=bool(self.live))  # The app may flush its provider next.

    def _place(self, item: Span | Log | UserScore) -> None:
        if isinstance(item, Span):
            self._tree.add(item)
        elif isinstance(item, Log):
            identity = item.identity(self.settings)
            self.router.send_log(self._describer.describe_log(item, identity), item, identity)
        else:
            self.router.send_score(item, item.identity())

    def _describe(self, record: Span) -> None:
        """Make a record's span and count it for the scores, at once, as both go by how its trace stands."""
        if self.live and record.live is None:
            for destination in self.live.values():
                destination.on_start(record)
        identity = identity_of(record)
        self._prompt_numbers.assign(record)
        span = self._describer.describe(record, identity)
        scored = scores.count(record) if self.settings.scores else None
        if scored:
            span.attributes |= scores.as_attributes(scored)
        if isinstance(record, Generation):
            self._pricing.append((span.attributes, record))
        if self.settings.findings:
            self._inspecting.append((span, record))
        self._routing.append((span, record, identity, scored, self._tree.unfinished.replaced_by(record)))

    def seal(self, reason: FlushReason) -> None:
        """Export the records that may wait no longer, and have each destination start on its batch."""
        self.prepare()
        with guard("handing spans to their destinations"):
            self.process()  # What an interruption has left.
            self._tree.expire(reason)
            self.process()
            if self.router.keeps_open_spans:
                with _KEEPING_OPEN:
                    self._export_open()
            self.router.collect()
            self._tree.unfinished.sync()
            self.router.seal(reason)

    def _export_open(self) -> None:
        """Give a copy of each long open record to the destinations that can keep it in case of a kill."""
        for record, entry in self._tree.unfinished.changes():
            with _KEEPING_OPEN:
                identity = identity_of(record, cache=False)
                self.router.send_open(self._describer.describe(record, identity), record, identity, entry)

    def wait(self, deadline: float, reason: FlushReason) -> dict[str, Delivery]:
        return self.router.wait(deadline, reason, self.seal) if self.is_open else self.status()

    def status(self) -> dict[str, Delivery]:
        if self.is_open:
            return self.router.status()
        names = [each.name for each in self.settings.destinations] + [TENANTS] * self.settings.has_tenants
        return {name: Delivery() for name in names}

    def report_losses(self, results: dict[str, Delivery]) -> None:
        """Make each loss an error of one flush, so that a loop which flushes until `ok` still ends."""
        for name, result in results.items():
            lost = result.dropped + result.others_dropped + result.content_dropped
            if (new := lost - self._reported_losses.get(name, 0)) > 0:
                result.error = result.error or f"lost data since the last flush: {new:,} dropped"
            self._reported_losses[name] = lost

    def has_work(self) -> bool:
        return self.is_open and (
            bool(self._placing or self._routing) or self._tree.has_work() or self.router.has_work()
        )

    def reset_in_child(self) -> None:
        self.is_open = False
        self.unread_tools.clear()
        self._reported_losses.clear()

"""Delivers one backlog through one carrier: retries, back-off, splitting, and waiting for the end."""

import math
import random
from collections.abc import Callable

from turntrace.destinations import clock
from turntrace.destinations.delivery.backlog import Backlog, Batch
from turntrace.destinations.delivery.connections import RequestFailed
from turntrace.destinations.delivery.outcomes import Accepted, Carrier, Failure, Outcome, Undecided
from turntrace.destinations.delivery.spool import Folder, this_process
from turntrace.model.finished import Delivery
from turntrace.util.diagnostics import report, warn_once
from turntrace.util.threads import Condition, pool

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 30.0
_LONGEST_SLEEP = 2.0  # A longer pause frees the thread, and a later `tick` takes up the work.
_MOST_JOINED_BYTES = 900_000
_MOST_STRIKES = 8
_MOST_REFUSALS = 24
_jitter = random.SystemRandom()  # Leaves the app's seeded sequence alone, and differs after a fork.


class Sender:
    def __init__(self, name: str, carrier: Carrier, folder: Folder) -> None:
        self.name = name
        self.carrier = carrier
        self.folder = folder
        self.warned = False
        self._backlog = Backlog(folder, self._lose)
        self._changed = Condition()
        self._era = pool.era
        self._totals = Delivery()
        self._running = False
        self._hurried = False  # A flush is under way, and will do the warning.
        self._failure: Failure | None = None
        self._noted: str | None = ""
        self._streak = self._refusals = self._successes = 0
        self._moved_at = self._retry_at = self._held_until = 0.0
        self._joined_bytes = _MOST_JOINED_BYTES

    def put(self, data: bytes, count: int) -> None:
        with self._changed:
            if idle := not self._backlog.batches:
                self._moved_at, self._joined_bytes = clock.now(), _MOST_JOINED_BYTES
            self._backlog.add(data, count, claimed=idle and self._retry_at <= self._moved_at)
            self._start()

    def tick(self, hurry: bool) -> None:
        with self._changed:
            self._backlog.refresh(hurry)
            if hurry:
                self._hurried, self._streak = True, 0
                self._moved_at, self._retry_at = clock.now(), self._held_until
                self._changed.notify_all()
            self._start()

    def wait(self, deadline: Callable[[], float], exiting: bool) -> bool:
        """Wait for an empty backlog or a lasting failure. False if time or patience ran out first."""
        client, alone = self.carrier.client, False
        with self._changed:
            while self._has_work() and not self._has_failed():
                now, limit = clock.now(), deadline()
                if exiting:
                    limit = min(limit, max(self._moved_at, client.uploaded_at) + clock.SILENCE_SECONDS)
                # Sending from this thread is the last resort, as nothing could cut a name lookup short.
                if self._start() or pool.has_threads:
                    if now >= limit or self._retry_at > limit:
                        return False
                    self._changed.wait(min(limit - now, 0.25))
                elif not alone:  # No thread can be started, so its time begins only now.
                    alone, self._moved_at = True, now
                elif max(now, self._retry_at) >= limit:
                    return False
                else:
                    self._running = True
                    self._work(limit)
            return True

    def finish_flush(self, exiting: bool) -> None:
        with self._changed:
            self._hurried = False
            if not exiting:
                return
            # A process in another container could not tell that this one has gone.
            for batch in self._backlog.batches:
                if batch.ending == this_process():
                    self._backlog.release(batch)
            if not self._running:
                self.carrier.client.close()

    def status(self) -> Delivery:
        totals = self._totals
        pending, spooled = self._backlog.counts()
        # Once another process has delivered the backlog, the failure that left it there is over.
        over = self._failure is not None and not (pending or spooled)
        return Delivery(
            sent=totals.sent,
            pending=pending,
            spooled=spooled,
            dropped=totals.dropped,
            failures=totals.failures,
            error=None if over else totals.error,
        )

    def warn(self, reason: str) -> None:
        self.warned = True
        warn_once(f"{self.name}: {reason}; its data is kept, to be sent later", key=f"{self.name} fails")

    def _has_work(self) -> bool:
        return bool(self._backlog.batches) and self._era is pool.era

    def _has_failed(self) -> bool:
        return self._failure is not None and self._streak >= self._failure.tries

    def _start(self) -> bool:
        """False if there is work and no thread for it."""
        if self._running or not self._has_work() or self._retry_at - clock.now() > _LONGEST_SLEEP:
            return True
        self._running = pool.start(self._run)
        return self._running

    def _run(self) -> None:
        with self._changed:
            self._work(math.inf)

    def _work(self, limit: float) -> None:
        """With a `limit` this is a flush on its own thread, which makes one attempt at a time."""
        try:
            self.carrier.client.deadline = limit
            while self._has_work():
                pause = self._retry_at - clock.now()
                if pause > _LONGEST_SLEEP and limit == math.inf:
                    return
                if pause > 0:
                    self._changed.wait(pause)
                    continue
                self._attempt()
                self._changed.notify_all()
                if limit != math.inf:
                    return
        finally:
            self._running = False
            self._changed.notify_all()

    def _attempt(self) -> None:
        taken = self._backlog.take(self._joined_bytes if self.carrier.joinable and not self._streak else 0)
        if not taken:  # Other processes are sending all that is left.
            self._backlog.scan(adopt=False)
            self._retry_at = clock.now() + (0.1 if self._backlog.batches else 0)
            return
        batches, data = [batch for batch, _ in taken], b"".join(data for _, data in taken)
        outcome: Outcome = Undecided(0)
        self._changed.release()
        try:
            outcome = self._send(data)
        finally:
            self._changed.acquire()
            if self._era is pool.era:
                self._settle(outcome, batches, data)

    def _send(self, data: bytes) -> Outcome:
        try:
            return self.carrier.send(data)
        except RequestFailed as error:
            return Failure(str(error), "unknown" if error.connected else "backend", tries=2)
        except Exception as error:
            report(error, f"sending to {self.name}")
            return Failure("an internal error", "unknown", tries=1)

    def _settle(self, outcome: Outcome, batches: list[Batch], data: bytes) -> None:
        if isinstance(outcome, Failure):
            self._fail(outcome, batches, data)
        elif isinstance(outcome, Undecided):
            self._retry_at = clock.now() + outcome.pause
        else:
            self._succeed(outcome if isinstance(outcome, Accepted) else None, batches)
        for batch in batches:
            if batch.taken:
                batch.taken = False
                self._backlog.release(batch)

    def _succeed(self, accepted: Accepted | None, batches: list[Batch]) -> None:
        count = sum(batch.count for batch in batches)
        rejected = min(accepted.rejected, count) if accepted else 0
        self._totals.sent += count - rejected if accepted else 0
        self._streak = self._refusals = 0
        self._successes += 1
        self._failure, self._moved_at = None, clock.now()
        self._record(f"the backend rejected {rejected} of {count} {self.carrier.noun}" if rejected else None)
        if rejected:
            self._lose(rejected, "the backend rejected part of a batch")
        for batch in batches:
            self._remove(batch)

    def _fail(self, failure: Failure, batches: list[Batch], data: bytes) -> None:
        self._totals.failures += 1
        self._record(failure.reason)
        first = batches[0]
        if failure.fault == "unknown" and len(batches) == 1:
            first.strikes += first.failures > 0 and first.successes_seen != self._successes
            first.failures, first.successes_seen = first.failures + 1, self._successes
        if failure.fault in ("batch", "size") or (
            failure.fault == "unknown" and first.strikes >= _MOST_STRIKES
        ):
            self._narrow(failure, batches, data)
            return
        self._failure = failure
        self._streak += 1
        pause = _LONGEST_PAUSE if failure.tries == 1 else _FIRST_PAUSE * 2 ** min(self._streak - 1, 10)
        if failure.fault == "unknown" and self._streak == 1:
            pause = _FIRST_PAUSE  # The next batch may well get through.
        self._held_until = clock.now() + failure.retry_after
        self._retry_at = self._held_until + min(pause, _LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
        if failure.retry_after:
            self._retry_at = min(self._retry_at, self._held_until + _jitter.uniform(0, 0.5))
        if self._has_failed() and not self._hurried and self.carrier.essential:
            self.warn(failure.reason)

    def _narrow(self, failure: Failure, batches: list[Batch], data: bytes) -> None:
        """The request will never be accepted as it is: make it smaller, down to the item at fault."""
        self._failure, self._moved_at = None, clock.now()
        self._refusals += failure.fault != "size"
        batch = batches[0]
        if len(batches) > 1:
            self._joined_bytes = min(self._joined_bytes, len(data) // 2)
        elif batch.count > 1 and self._refusals <= _MOST_REFUSALS:
            self._backlog.split(batch, self.carrier.halves(data))
            batch.taken = False
        else:
            self._lose(batch.count, failure.reason)
            self._remove(batch)

    def _remove(self, batch: Batch) -> None:
        batch.taken = False
        self._backlog.remove(batch)

    def _record(self, error: str | None) -> None:
        self._totals.error = error
        if error != self._noted:
            self._noted = error
            self.folder.note("error", error)

    def _lose(self, count: int, why: str) -> None:
        self._totals.dropped += count
        if self.carrier.essential:
            message = f"{self.name}: dropped {amount(count, self.carrier.noun)}, as {why}"
            warn_once(
                f"{message}; further losses of this kind are only counted", key=f"{self.name} loses: {why}"
            )


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun.removesuffix('s') if count == 1 else noun}"

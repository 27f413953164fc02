"""Workers send spans through a flapping backend while they are stopped and restarted. What is missing?

python -m benchmarks.chaos [--spans 100000] [--workers 8] [--signal TERM|KILL] [--down] [--seed 1]
"""

import argparse
import itertools
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from examples.scripted_model.loopback import LoopbackServer
from tests.support import Launcher

FLUSH_INTERVAL = 1.0
_REQUEST_TIMEOUT = 2
_SERIALS_EACH = 10**7

# Each span carries its serial number as its input tokens, and is entered in a ledger once it has finished.
_WORKER = """
import os, sys, time, httpx, turntrace
first, count, rate, awaits_signal, warm = map(int, sys.argv[2:])
if warm:
    turntrace.record_usage("warm-up", cost=0)
    turntrace.flush(30)
ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
for serial in range(first, first + count):
    turntrace.record_usage("chaos", input_tokens=serial, cost=0)
    os.write(ledger, b"%d %f\\n" % (serial, time.time()))
    if serial % 10 == 0:
        time.sleep(10 / rate)
time.sleep(600 * awaits_signal)
"""
DRAIN = """
import sys
from turntrace.destinations.delivery.maintenance import drain
from turntrace.settings.load import load_settings
sys.exit(not drain(load_settings({}))["otlp"].ok)
"""


@dataclass
class Arrival:
    time: float
    answered: bool
    followed: bool = False  # By another request on its connection, so its answer was read.


@dataclass
class Result:
    finished: int
    restarts: int
    answers: dict
    missing: int
    oldest_missing: float  # Seconds from a missing span's end to the signal that stopped its process.
    duplicates: int
    unexplained_duplicates: int


class FlappingBackend(LoopbackServer):
    _MOODS = {200: 55, 429: 8, 500: 10, 503: 10, "reset": 6, "hang": 3, "stored, reset": 6, "stored, hang": 2}

    def __init__(self, seed, mood=None):
        self.mood = mood  # One answer for every request, in place of the random ones.
        self.answers = defaultdict(int)
        self.arrivals = defaultdict(list)  # By serial number.
        self._random = random.Random(seed)
        super().__init__()

    @property
    def env(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_EXPORTER_OTLP_TIMEOUT": _REQUEST_TIMEOUT}

    def handle(self, exchange):
        if earlier := getattr(exchange, "arrival", None):
            earlier.followed = True
        with self.changed:
            mood = self.mood or self._random.choices(*zip(*self._MOODS.items(), strict=True))[0]
            self.answers[mood] += 1
        exchange.arrival = Arrival(time.time(), answered=mood == 200)
        if mood == 200 or str(mood).startswith("stored"):
            for serial in _serials_in(exchange.body):
                self.arrivals[serial].append(exchange.arrival)
        if isinstance(mood, int):
            exchange.answer(mood, b"", {"retry-after": 1} if mood == 429 else {})
            exchange.arrival.answered &= time.time() - exchange.arrival.time < _REQUEST_TIMEOUT / 2
            return
        if mood.endswith("hang"):
            time.sleep(_REQUEST_TIMEOUT + 1)
        exchange.close_connection = True


def _serials_in(data):
    return [
        pair.value.int_value
        for group in TracesData.FromString(data).resource_spans
        for span in group.scope_spans[0].spans
        for pair in span.attributes
        if pair.key == "gen_ai.usage.input_tokens"
    ]


class Worker:
    """One place in the fleet, and the processes that take it in turn."""

    _numbers = itertools.count(1)

    def __init__(self, launch, backend, share, rate, warm):
        self.left, self.finished, self.exits = share, {}, []
        self._launch, self._backend, self._rate, self._warm = launch, backend, rate, warm
        self.process = None

    def start(self, lifetime):
        """`lifetime` is the number of spans after which it is to be stopped."""
        number = next(self._numbers)
        self._ledger, self._lifetime, self._stopped_at = self._launch.cwd / f"ledger-{number}", lifetime, None
        self._ledger.touch()
        self._doomed = lifetime < self.left
        arguments = (number * _SERIALS_EACH, self.left, self._rate, self._doomed, self._warm)
        program = ["-c", _WORKER, self._ledger, *map(int, arguments)]
        self.process = self._launch.start(program, self._backend, how="enabled")

    def step(self, stop_signal):
        if self.process.poll() is None:
            made = self._ledger.read_bytes().count(b"\n")
            if self._doomed and self._stopped_at is None and made >= self._lifetime:
                self._stopped_at = time.time()
                self.process.send_signal(stop_signal)
            return
        self.exits.append(time.time())
        status = self._launch.finish(self.process, status=None).returncode
        assert status in (0, -stop_signal), status
        for line in self._ledger.read_text().splitlines():
            serial, ended = line.split()
            self.finished[int(serial)] = (self._stopped_at or time.time()) - float(ended)
            self.left -= 1
        self.process = None


def run(
    root, spans, workers, stop_signal=signal.SIGTERM, down=False, seed=1, rate=500, lifetime=2000, warm=False
):
    """`rate` is each worker's spans a second, and `lifetime` its usual number of spans before a signal.

    A `warm` worker first sends one span, so that on a loaded machine no signal finds it still importing.
    """
    chance = random.Random(seed)
    with Launcher(root) as launch, FlappingBackend(seed, 503 if down else None) as backend:
        fleet = [Worker(launch, backend, spans // workers, rate, warm) for _ in range(workers)]
        while busy := [worker for worker in fleet if worker.left or worker.process]:
            for worker in busy:
                if worker.process is None:
                    worker.start(lifetime * chance.uniform(0.5, 1.5))
                worker.step(stop_signal)
            time.sleep(0.05)
        backend.mood = 200
        launch(["-c", DRAIN], backend, how="untraced")

    finished = {serial: age for worker in fleet for serial, age in worker.finished.items()}
    exits = [moment for worker in fleet for moment in worker.exits]
    missing = [age for serial, age in finished.items() if serial not in backend.arrivals]
    repeated = [arrival for arrivals in backend.arrivals.values() for arrival in arrivals[:-1]]

    def was_lost(arrival):
        at_an_exit = any(abs(arrival.time - moment) < _REQUEST_TIMEOUT for moment in exits)
        return not arrival.answered or (at_an_exit and not arrival.followed)

    return Result(
        finished=len(finished),
        restarts=len(exits) - workers,
        answers=dict(backend.answers),
        missing=len(missing),
        oldest_missing=round(max(missing, default=0), 2),
        duplicates=len(repeated),
        unexplained_duplicates=sum(not was_lost(arrival) for arrival in repeated),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--rate", type=int, default=500, help="spans a second from each worker")
    parser.add_argument("--signal", choices=("TERM", "KILL"), default="TERM")
    parser.add_argument("--down", action="store_true", help="the backend answers 503 until the end")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    stop_signal = signal.Signals[f"SIG{given.signal}"]
    with tempfile.TemporaryDirectory() as root:
        result = run(Path(root), given.spans, given.workers, stop_signal, given.down, given.seed, given.rate)
    for name, value in vars(result).items():
        print(f"{name.replace('_', ' ')}: {value}")
    # A batch is sealed an interval after the last one was, which itself took some time.
    too_many = result.missing if given.signal == "TERM" else result.oldest_missing > FLUSH_INTERVAL * 1.25
    sys.exit(1 if too_many or result.unexplained_duplicates else 0)


if __name__ == "__main__":
    main()

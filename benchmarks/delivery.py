"""What encoding, sending and draining a spool cost, and what a hung backend does to the caller and to memory.

python -m benchmarks.delivery [--seconds 20] [--rate 1000]
"""

import argparse
import json
import tempfile
import time
import zlib
from pathlib import Path

from examples.scripted_model import ScriptedModel
from examples.scripted_model.loopback import LoopbackServer
from tests.support import Launcher
from turntrace.destinations.base import open_destination
from turntrace.destinations.delivery import maintenance, spool
from turntrace.destinations.delivery.spool import folders_of
from turntrace.model.finished import FinishedSpan, FlushReason
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.load import load_settings

# A turn is a model call with 10 KB of new content, and nine more spans.
_APP = """
import json, os, resource, statistics, sys, time, httpx, turntrace
seconds, rate = map(int, sys.argv[1:])
client, took, start = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"]), [], time.monotonic()
for turn in range(seconds * rate // 10):
    messages = [{"role": "user", "content": f"Question {turn}. " + "Some more words. " * 600}]
    before = time.perf_counter()
    client.post("chat/completions", json={"model": "gpt-4o-mini", "messages": messages}).raise_for_status()
    for _ in range(9):
        turntrace.record_usage("gpt-4o-mini", input_tokens=turn, output_tokens=5)
    took.append((time.perf_counter() - before) * 1000)
    time.sleep(max(0, start + turn * 10 / rate - time.monotonic()))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
if os.path.exists("/proc/self/status"):  # On Linux the figure above includes the parent's.
    peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024
print(json.dumps([statistics.median(took), statistics.quantiles(took, n=100)[98], peak]))
"""


class Sink(LoopbackServer):
    def __init__(self, hung=False):
        self._hung = hung
        super().__init__()
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def handle(self, exchange):
        if self._hung:
            self.hang()
        exchange.answer(200)


def least(work, rounds=30, clock=time.thread_time):
    """Microseconds of CPU."""
    times = []
    for _ in range(rounds):
        before = clock()
        work()
        times.append(clock() - before)
    return min(times) * 1e6


def costs(root):
    attributes = {f"gen_ai.text.{n}": f"value {n}" for n in range(24)}
    attributes |= {f"gen_ai.count.{n}": n for n in range(8)} | {"a": 0.5, "b": 1.5, "c": ["stop"]}
    spans = [
        FinishedSpan(
            name="chat", trace_id=n, span_id=n, parent_id=0, start_ns=1, end_ns=2, attributes=attributes
        )
        for n in range(1, 501)
    ]
    with Sink() as sink:
        settings = load_settings({"dir": str(root), "otlp_endpoint": sink.url, "destinations": "otlp"})
        destination = open_destination(settings.destinations[0], settings)

        def deliver_one():
            destination.add(spans[0])
            destination.seal(FlushReason.FLUSH)
            assert destination.wait(30, FlushReason.FLUSH).ok

        print(f"encode a span of 35 attributes: {least(lambda: encode_spans(spans, settings)) / 500:.1f} µs")
        batch = least(deliver_one, 200, time.process_time)
        print(f"spool and send a batch of one, with the receiver's own work: {batch:.0f} µs")
    data = encode_spans(spans, settings)
    print(f"gzip, level 1: {least(lambda: zlib.compress(data, 1)) / 500:.1f} µs a span")


def draining(root):
    print("\n| spool | batches | seconds | CPU seconds, with the receiver's |\n|---|--:|--:|--:|")
    for batch_bytes in (3_000, 750_000):
        for share in (0.1, 1):
            with Sink() as sink:
                own = {"dir": str(root / f"{batch_bytes}-{share}"), "otlp_endpoint": sink.url}
                settings = load_settings(own | {"destinations": "otlp"})
                folder = folders_of(settings.destinations[0], settings.directory)["spans"]
                fields = {"trace_id": 1, "span_id": 1, "parent_id": 0, "start_ns": 1, "end_ns": 2}
                span = FinishedSpan(name="chat", attributes={"text": "x" * batch_bytes}, **fields)
                data = encode_spans([span], settings)
                count = int(spool.MAX_BYTES * share) // spool.room_for(len(data))
                for number in range(count):
                    folder.write(f"{spool.batch_name(folder.stamp_ns(), f'{number:x}', 1, data)}.batch", data)
                wall, cpu = time.perf_counter(), time.process_time()
                assert maintenance.drain(settings, timeout=600)["otlp"].sent == count
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"| {share:.0%} full | {count:,} of {batch_bytes // 1000} KB | {wall:.2f} | {cpu:.2f} |")


def under_load(root, seconds, rate):
    print(f"\n{rate} spans a second for {seconds} s, content on\n")
    print("| backend | turn, median ms | turn, p99 ms | peak memory, MB |\n|---|--:|--:|--:|")
    for case in ("untraced", "healthy", "hung", "hung, no disk"):
        with Launcher(root / case) as launch, ScriptedModel() as model, Sink("hung" in case) as sink:
            if "no disk" in case:
                launch.directory.touch()
            how, env = "untraced" if case == "untraced" else "enabled", {"TURNTRACE_PRIVACY": "full-debug"}
            run = launch(_APP, model, sink, how=how, args=(seconds, rate), env=env, timeout=seconds * 20)
        print("| {} | {:.2f} | {:.2f} | {:.0f} |".format(case, *json.loads(run.stdout)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--rate", type=int, default=1000, help="spans a second")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        costs(Path(root))
        draining(Path(root))
        under_load(Path(root), given.seconds, given.rate)


if __name__ == "__main__":
    main()

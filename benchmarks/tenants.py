"""Many tenants, a tenth of them with a hung backend: where spans arrive, and what the process needs.

python -m benchmarks.tenants [--tenants 1000] [--spans 100000] [--backend otlp|langfuse]
"""

import argparse
import json
import tempfile
from base64 import b64decode
from collections import Counter
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from examples.scripted_model.loopback import LoopbackServer
from tests.support import Launcher

# A trace is a root and nine model calls. The tenants take turns, so every batch is as small as it can be.
_APP = """
import json, os, sys, threading, time, turntrace
url, backend, tenants, spans = *sys.argv[1:3], *map(int, sys.argv[3:])

def memory(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line) / 1024

def sockets():
    return sum(os.path.exists(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")) - 3

def find(tenant):
    if backend == "otlp":
        return {"otlp_endpoint": url, "otlp_headers": {"authorization": f"Bearer key-of-tenant-{tenant}"}}
    keys = {f"langfuse_{kind}_key": f"{kind}-key-of-tenant-{tenant}" for kind in ("public", "secret")}
    return keys | {"langfuse_base_url": url}

peak = {"threads": 0, "descriptors": 0}
def watch():
    while True:
        peak["threads"] = max(peak["threads"], threading.active_count() - 2)
        peak["descriptors"] = max(peak["descriptors"], sockets())
        time.sleep(0.05)

before, began = memory("VmRSS"), time.monotonic()
threading.Thread(target=watch, daemon=True).start()
turntrace.instrument(tenants=find, otlp_endpoint=url, otlp_headers="authorization=usual", shutdown_timeout=1)
for number in range(spans // 10):
    with turntrace.context(tenant=number % tenants), turntrace.trace("request"):
        for _ in range(9):
            turntrace.record_usage("gpt-4o-mini", input_tokens=number, output_tokens=5)
made = time.monotonic()
result = turntrace.flush(300)["tenants"]
print(json.dumps(peak | {
    "added memory, MB": round(memory("VmHWM") - before),
    "CPU, s": round(time.process_time(), 1),
    "making spans, s": round(made - began, 1),
    "flush, s": round(time.monotonic() - made, 1),
    "spooled": result.spooled,
    "dropped": result.dropped,
}))
"""


def hangs(tenant):
    return tenant.endswith("7")


class Projects(LoopbackServer):
    """Counts spans by the tenant whose key sent them and the tenant that they name."""

    def __init__(self):
        self.spans, self.ids = Counter(), set()
        super().__init__()

    def handle(self, exchange):
        scheme, _, key = exchange.request_headers["authorization"].partition(" ")
        owner = (b64decode(key).decode() if scheme == "Basic" else key).rpartition("-")[2]
        if hangs(owner):
            self.hang()
            return
        if not exchange.route.endswith("/v1/traces"):
            exchange.answer(200, b'{"version": "4.59.0"}', {})
            return
        with self.changed:
            for group in TracesData.FromString(exchange.body).resource_spans:
                for span in group.scope_spans[0].spans:
                    named = next(a.value.string_value for a in span.attributes if a.key == "turntrace.tenant")
                    self.spans[owner, named] += 1
                    self.ids.add(span.span_id)
        exchange.answer(200, b"", {"content-type": "application/x-protobuf"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--backend", choices=("otlp", "langfuse"), default="otlp")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Launcher(Path(folder)) as launch, Projects() as server:
        arguments = [server.url, options.backend, options.tenants, options.spans]
        done = launch(_APP, how="untraced", args=arguments, timeout=900)
    healthy = 10 * sum(not hangs(str(number % options.tenants)) for number in range(options.spans // 10))
    figures = {
        "healthy tenants' spans": healthy,
        "lost": healthy - len(server.ids),
        "sent twice": server.spans.total() - len(server.ids),
        "in the wrong project": sum(
            count for (owner, named), count in server.spans.items() if owner != named
        ),
    }
    for name, value in (figures | json.loads(done.stdout)).items():
        print(f"{name:24}{value:>10,}")


if __name__ == "__main__":
    main()

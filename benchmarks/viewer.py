"""Times the viewer in Chromium on large stores: python -m benchmarks.viewer [SPANS ...]

Each time runs from asking a new server for the page to the moment that the part is drawn, and is the best
of three. It needs the packages and the browser of the `viewer` suite.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

from benchmarks.cli import SIZES, SPANS_IN_A_TRACE, fill, trace
from integration.viewer.browsing import chromium, serve
from tests.support import Launcher
from turntrace.settings.model import Settings
from turntrace.store.index import index_batch
from turntrace.store.writer import StoreWriter

LARGE_TRACE_SPANS = 5000
# For each part: its place in the URL, the element that shows that it is drawn, and its goal in seconds.
PARTS = {
    "The list": ("", "tbody tr", 1.0),
    "A trace of 5,000 spans": ("#trace={large}", "[role=treeitem]", 1.0),
    "The chart of all cost": ("", ".plot", None),
    "The list by cost": ("#sort=cost", "tbody tr", None),
    "A search with no match": ("#search=absent", ".empty", None),
}


def store_large_trace(directory):
    """Store a run with many subagents, which has just ended, and return its id."""
    chance, count = random.Random(1), LARGE_TRACE_SPANS // SPANS_IN_A_TRACE
    start_ns = time.time_ns() - count * 10**9
    spans = [span for number in range(count) for span in trace(chance, start_ns + number * 10**9)]
    root, *subagents = (span for span in spans if not span.parent_id)
    root.end_ns = spans[-1].end_ns
    for span in spans:
        span.trace_id = root.trace_id
    for span in subagents:
        span.parent_id = root.span_id
    StoreWriter(Settings(directory=directory)).write_spans(spans, index_batch(spans))
    return f"{root.trace_id:032x}"


def measure(browser, root, fragment, selector):
    with Launcher(root) as launch, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        url = serve(launch)
        began = time.perf_counter()
        page.goto(url + fragment)
        # Checked at every frame, where a locator would wait longer and longer between checks.
        page.evaluate(
            """(selector) => new Promise((done) => {
                const check = () => document.querySelector(selector) ? done() : requestAnimationFrame(check);
                check();
            })""",
            selector,
        )
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spans", nargs="*", type=int, default=SIZES)
    sizes = parser.parse_args().spans
    print("| Spans | Part | Seconds | Goal |\n|--:|---|--:|---|")
    for spans in sizes:
        with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
            directory = Launcher(root := Path(scratch)).directory
            fill(directory, spans - LARGE_TRACE_SPANS, process_for_each_trace=False)
            large = store_large_trace(directory)
            for part, (fragment, selector, goal) in PARTS.items():
                seconds = min(
                    measure(browser, root, fragment.format(large=large), selector) for _ in range(3)
                )
                verdict = "" if goal is None else "met" if seconds <= goal else "MISSED"
                print(f"| {spans:,} | {part} | {seconds:.2f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()

"""A CPU profile of every thread, by yappi."""

import threading

import yappi

_ROWS = 25


def profile(repeat, times, flush):
    """The report, as text. The app's thread shows only turntrace's own functions."""
    main = threading.get_ident()
    yappi.set_clock_type("cpu")
    yappi.set_tag_callback(lambda: 1 if threading.get_ident() == main else 2)
    with yappi.run(builtins=True):
        repeat(times)
        # From another thread, so that the flush shows as the background work that it is.
        flusher = threading.Thread(target=flush)
        flusher.start()
        flusher.join()
    caller = [each for each in yappi.get_func_stats(tag=1) if "/turntrace/" in each.module]
    background = list(yappi.get_func_stats(tag=2))
    return "\n\n".join(
        [
            _table("The caller's thread, by own time", caller, "tsub", times),
            _table("Worker, senders and flush, by total time", background, "ttot", times),
            _table("Worker, senders and flush, by own time", background, "tsub", times),
        ]
    )


def _table(title, functions, order, times):
    lines = [f"{title}, for one operation", f"{'own µs':>10} {'total µs':>10} {'calls':>9}  function"]
    for each in sorted(functions, key=lambda each: -getattr(each, order))[:_ROWS]:
        place = f"{each.module.rpartition('site-packages/')[2]}:{each.lineno}"
        own, total = each.tsub / times * 1e6, each.ttot / times * 1e6
        lines.append(f"{own:10.1f} {total:10.1f} {each.ncall / times:9.2f}  {each.name} ({place})")
    return "\n".join(lines)

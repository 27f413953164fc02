"""Makes it safe for gevent or eventlet to patch the standard library once our threads are running."""

import sys
from typing import Any

from turntrace.adapter import Adapter, Wrap, guard
from turntrace.pipeline.worker import worker
from turntrace.util import threads
from turntrace.util.runtime import runtime

MAX_WAIT_SECONDS = 10.0


def _between_turns(patch: Any, _: None, args: Any, kwargs: Any) -> Any:
    """Wait for our imports. The patch changes each thread's id, after which it cannot release their locks."""
    with worker.turn(MAX_WAIT_SECONDS), threads.importing:
        return patch(*args, **kwargs)


def _patch_with_gevent(patch: Any, _: None, args: Any, kwargs: Any) -> Any:
    """Have gevent import what a hub needs first. Afterwards, threads that do so at once would deadlock."""
    if runtime.needs_exit_flush:
        with guard("loading gevent's parts"):
            for part in ("loop", "format_context", "resolver", "threadpool"):
                getattr(sys.modules["gevent"].config, part)
    return _between_turns(patch, None, args, kwargs)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("gevent.monkey:patch_all", _patch_with_gevent, optional=True),
        Wrap("eventlet:monkey_patch", _between_turns, optional=True),
    ],
)

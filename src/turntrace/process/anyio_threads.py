"""anyio runs each job on a copy of its caller's context. Blocks that the job opens are handed back."""

from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.records import CONTEXT


async def _run_sync(run: Any, _: None, args: Any, kwargs: Any) -> Any:
    """Keep a block that the thread enters or leaves, as FastAPI does with a sync dependency."""
    if not args:
        return await run(**kwargs)
    before = CONTEXT.entries()
    after = before

    def call(*arguments: Any) -> Any:
        nonlocal after
        try:
            return args[0](*arguments)
        finally:
            after = CONTEXT.entries()

    try:
        return await run(call, *args[1:], **kwargs)
    finally:
        if after != before:
            CONTEXT.variable.set(after)


ADAPTER = Adapter(requires=["anyio"], patches=[Wrap("anyio.to_thread:run_sync", _run_sync)])

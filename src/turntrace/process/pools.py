"""Thread and process pools: each task runs in the context that it was submitted from."""

from collections.abc import Callable
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.process.handover import for_process, for_thread
from turntrace.tracing.spans import switched_on


def _submit(carry: Callable[..., Any], submit: Any, pool: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    if not switched_on("pools"):
        return submit(*args, **kwargs)
    # multiprocessing's thread pool shares its methods with the process pool, and interpreters pickle.
    names = [kind.__name__ for kind in type(pool).__mro__]
    if "ThreadPool" in names:
        carry = for_thread
    elif "InterpreterPoolExecutor" in names:
        return submit(*args, **kwargs)
    if args:
        return submit(carry(args[0]), *args[1:], **kwargs)
    if "func" in kwargs:
        kwargs = {**kwargs, "func": carry(kwargs["func"])}
    return submit(**kwargs)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("concurrent.futures.thread:ThreadPoolExecutor.submit", partial(_submit, for_thread)),
        Wrap("concurrent.futures.process:ProcessPoolExecutor.submit", partial(_submit, for_process)),
        # `_map_async` serves map, starmap and their async forms, and `apply_async` serves apply.
        *(
            Wrap(f"multiprocessing.pool:Pool.{method}", partial(_submit, for_process))
            for method in ("apply_async", "_map_async", "imap", "imap_unordered")
        ),
    ],
)

"""Dramatiq: the context travels in a message's options. Every broker announces its steps by `emit_…`."""

import threading
from contextvars import ContextVar
from typing import Any

from turntrace.adapter import Adapter, Call, Unit, Wrap, before, guard, is_a
from turntrace.process.handover import pack
from turntrace.process.jobs import HEADER, job

_CONSUMERS = ("ConsumerThread", "_ConsumerThread")

_unit: ContextVar[Unit | None] = ContextVar("turntrace.dramatiq.unit", default=None)


def _emit_before(call: Call) -> None:
    # A consumer only queues a delayed message again, which has its sender's context.
    is_sending = call.args[0] == "enqueue" and not is_a(threading.current_thread(), *_CONSUMERS)
    if is_sending and (header := pack()) is not None:
        call.args[1].options[HEADER] = header


def _emit_after(emit: Any, broker: Any, args: Any, kwargs: Any) -> Any:
    result = emit(*args, **kwargs)
    with guard("finishing with a message"):
        if args[0] == "enqueue":
            args[1].options.pop(HEADER, None)  # The app may send this message again, for someone else.
        elif args[0] == "process_message" and (unit := _unit.get()) is not None:
            error = kwargs.get("exception")
            unit.end(None if is_a(error, "Retry") else error)
    return result


def _process_message(process: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    message = args[0] if args else kwargs["message"]
    with job("dramatiq", message.actor_name, message.options.get(HEADER)) as unit:
        _unit.set(unit)
        return process(*args, **kwargs)


ADAPTER = Adapter(
    requires=["dramatiq>=1.15"],
    patches=[
        before("dramatiq.broker:Broker.emit_before", _emit_before),
        Wrap("dramatiq.broker:Broker.emit_after", _emit_after),
        Wrap(
            ("dramatiq.worker:WorkerThread.process_message", "dramatiq.worker:_WorkerThread.process_message"),
            _process_message,
            always=True,
        ),
    ],
)

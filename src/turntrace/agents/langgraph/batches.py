"""Tells which input of a batch a step is working on.

A sequence takes all inputs through one step before the next. Only the callbacks in each step's config
say whose it is: they name the LangChain run that is its parent.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, Patch, current
from turntrace.agents.langgraph.configs import ambient_config
from turntrace.agents.langgraph.values import Chain
from turntrace.agents.reading import field
from turntrace.records import Run, Scope


class Batch(Struct):
    runs: list[Run[Chain]]  # One for each input.
    unbegun: Iterator[Run[Chain]]  # LangChain begins a run of its own for each, in order.
    by_langchain_id: dict[object, Run[Chain]] = {}


def current_batch() -> Batch | None:
    """Return the batch whose own code is running, and not yet that of one input."""
    span = current()
    while isinstance(span, Scope) and not isinstance(span.state, Batch):
        span = span.parent
    return None if span is None else span.state_as(Batch)


def run_of_input(call: Call) -> Run[Chain] | None:
    """Return the run of the input that `call` works on, if it is a step of a batch."""
    if (batch := current_batch()) is None:
        return None
    callbacks = field(call.arg("config"), "callbacks") or field(ambient_config(), "callbacks")
    return batch.by_langchain_id.get(field(callbacks, "parent_run_id"))


def rejoin(call: Call) -> Scope | None:
    run = run_of_input(call)
    return None if run is None else Scope(parent=run)


def begin_langchain_run(call: Call) -> Scope[tuple[Batch, Run[Chain]]] | None:
    if (batch := current_batch()) is None:
        return None
    run = batch.by_langchain_id.get(call.instance.parent_run_id) or next(batch.unbegun, None)
    return None if run is None else Scope(state=(batch, run))


def note_langchain_id(scope: Scope[tuple[Batch, Run[Chain]]], manager: Any) -> None:
    batch, run = scope.state
    batch.by_langchain_id[manager.run_id] = run


def _in_a_batch(_: object) -> bool:
    return current_batch() is not None


BATCH_PATCHES = [
    *(
        Patch(
            f"langchain_core.callbacks.manager:{manager}.on_chain_start",
            begin_langchain_run,
            note_langchain_id,
            only=_in_a_batch,
        )
        for manager in ("CallbackManager", "AsyncCallbackManager")
    ),
    # Chains, graphs and retrievers find their run in their own patches.
    *(
        Patch(f"langchain_core.{step}.invoke,ainvoke", rejoin, opaque=True, only=_in_a_batch)
        for step in (
            "language_models.chat_models:BaseChatModel",
            "language_models.llms:BaseLLM",
            "tools.base:BaseTool",
        )
    ),
]

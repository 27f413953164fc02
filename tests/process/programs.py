"""The start of a small program that opens runs and tools as an adapter would, and calls a model."""

import textwrap

_PRELUDE = """
import asyncio, os, signal, sys, time
from contextlib import contextmanager
import httpx
from turntrace.adapter import AS_LABELLED, Activation, end, start
from turntrace.records import Identity, Run, Tool

def ask(model="gpt-4o"):
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=120, verify=False)

@contextmanager
def inside(record):
    record.origin = AS_LABELLED
    try:
        with Activation(start(record)):
            yield
    except BaseException as error:
        end(record, error)
        raise
    end(record)

@contextmanager
def in_tool(user="u"):
    with inside(Run(name=user, ids=Identity(session_id="s", user_id=user))), inside(Tool(name="t")):
        yield
"""


def program(*parts):
    return "\n".join(map(textwrap.dedent, (_PRELUDE, *parts)))


def lineage(span):
    return [span.name, *(lineage(span.parent) if span.parent else ())]


def under_tool(model, user="u"):
    return [f"chat {model}", "execute_tool t", f"invoke_agent {user}"]

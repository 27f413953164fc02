import json
from datetime import datetime

import pytest

from turntrace.accounting.accountant import Accountant
from turntrace.model.calls import Reply, Request, Usage
from turntrace.model.exchange import Exchange
from turntrace.records import Generation, Trace
from turntrace.settings.model import Settings


class Books:
    """Accounts for one call, and gives its attributes with Langfuse's JSON as `usage` and `cost`."""

    def __init__(self, directory, **settings):
        self.accountant = Accountant(Settings(directory=directory, **settings))

    def __call__(self, model, usage=None, *, asked=None, at="2026-11-02T12:00Z", parameters=None, **facts):
        where = {"host": "127.0.0.1", "api": "openai.chat"}
        where |= {name: facts.pop(name) for name in ("host", "path", "api", "provider") if name in facts}
        generation = Generation(
            start_ns=int(datetime.fromisoformat(at).timestamp()) * 10**9,
            request=Request(model=asked or model, parameters=parameters or {}),
            reply=Reply(model=model, usage=None if usage is None else Usage(**usage), **facts),
            exchange=Exchange(host=where.pop("host"), path=where.pop("path", "")),
            trace=Trace(),
            **where,
        )
        self.accountant.add_to(attributes := {}, generation)
        return attributes | {
            name: json.loads(attributes.get(f"langfuse.observation.{name}_details", "null"))
            for name in ("usage", "cost")
        }


@pytest.fixture(scope="session")
def account(tmp_path_factory):
    return Books(tmp_path_factory.mktemp("accounting"))


@pytest.fixture
def books(tmp_path, monkeypatch):
    return lambda directory=tmp_path / "state", **settings: Books(directory, **settings)

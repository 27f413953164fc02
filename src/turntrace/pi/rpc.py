"""`pi-agent-python-sdk`, sync and async. Both clients drive the real Pi through one transport."""

import asyncio
import json
import os
import tempfile
import uuid
import weakref
from contextvars import Context, copy_context
from typing import Any

from turntrace.adapter import (
    Adapter,
    Call,
    Patch,
    Wrap,
    before,
    capturing,
    current,
    guard,
    parent_file,
    raise_if_interruption,
    recording,
)
from turntrace.pi import sessions
from turntrace.pi.content import Json
from turntrace.pi.parent_offer import ParentOffer
from turntrace.pi.reducer import Reducer
from turntrace.records import CONTEXT

_DOING = "reading Pi's RPC events"
_SWITCHES = {"new_session": "new", "switch_session": "resume", "fork": "fork", "clone": "fork"}
_STARTS_WORK = ("prompt", "compact")
_STATE_TIMEOUT = 5


class RpcSession:
    def __init__(self) -> None:
        self.session = Reducer("pi")
        folder = os.path.join(tempfile.gettempdir(), f"turntrace-{uuid.uuid4()}")
        self.session.tools.parent_offer = self.parent_offer = ParentOffer(folder)
        weakref.finalize(self, self.parent_offer.close)
        # Events arrive in the context that started the client, but belong to whoever sent the prompt.
        self.caller: Context = copy_context()
        self.reason = "startup"

    def sending(self, command: str) -> None:
        session = self.session
        if command in _STARTS_WORK and session.run is None:
            self.caller, session.parent, session.context = copy_context(), current(), CONTEXT.get()
        elif command == "abort":
            session.feed({"type": "abort"})

    async def answered(self, command: str, data: Json) -> None:
        if command == "get_state" and data.get("sessionId") != self.session.session_id:
            self.session.file = data.get("sessionFile")
            entries = await asyncio.to_thread(sessions.read_entries, self.session.file)
            state = {"id": data.get("sessionId"), "prompts": sessions.count_prompts(entries)}
            self.take({"type": "session_start", "reason": self.reason, "model": data.get("model"), **state})
            self.session.transcript.replace(sessions.messages_in(entries) if capturing() else [])
        elif command in ("get_state", "cycle_model", "set_model"):
            model = data if command == "set_model" else data.get("model")
            self.take({"type": "model_select", "model": model})

    def take(self, event: Json) -> None:
        if event["type"] == "message_update":
            self.session.feed(event)
        else:
            self.caller.copy().run(self._take, event)

    def _take(self, event: Json) -> None:
        session, kind = self.session, event["type"]
        if session.run is not None or kind.startswith("session_s") or recording("pi-rpc"):
            session.feed(event)
        if not capturing():
            return
        if kind == "message_end" and event["message"].get("stopReason") not in ("error", "aborted"):
            session.transcript.add(event["message"])
        elif kind == "session_tree" or (kind == "compaction_end" and event.get("result")):
            kept = sessions.messages_in(sessions.read_entries(self.session.file))
            kept = kept or [{"summary": event.get("result", {}).get("summary")}]
            has_system = any(message.get("role") == "system" for message in kept)
            session.transcript.replace(kept if has_system else session.transcript.system_messages() + kept)


_connections: weakref.WeakKeyDictionary[Any, RpcSession] = weakref.WeakKeyDictionary()


def _start(call: Call) -> None:
    if (env := call.arg("env")) is not None:
        connection = _connections[call.instance] = RpcSession()
        # The first tells an installed bridge that this client records the session.
        ours = {"TURNTRACE_PI_CLIENT": "1", parent_file.VARIABLE: str(connection.parent_offer.folder)}
        call.replace("env", env | ours)


async def _request(request: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    connection, command = _connections.get(transport), args[0] if args else kwargs.get("command")
    if connection is None:
        return await request(*args, **kwargs)
    with guard(_DOING):
        connection.sending(command)
    response = await request(*args, **kwargs)
    state = response
    if command in _SWITCHES:
        # Only `get_state` tells the new session's id, and the client may not ask before its next prompt.
        connection.reason, command = _SWITCHES[command], "get_state"
        try:
            state = await request(command, timeout=_STATE_TIMEOUT)
        except Exception as error:
            raise_if_interruption(error)
            return response  # The app's next command meets the same failure.
    with guard(_DOING):
        if isinstance(state.get("data"), dict):
            await connection.answered(command, state["data"])
    return response


def _on_event(on_event: Any, client: Any, args: Any, kwargs: Any) -> Any:
    with guard(_DOING):
        if client._transport is not None and (connection := _connections.get(client._transport)):
            event = args[0]
            if event.get("statusKey") == "turntrace:event":
                connection.take(json.loads(event["statusText"]))
                return None  # From the bridge, and not meant for the app.
            connection.take(event)
    return on_event(*args, **kwargs)


def _on_failure(call: Call) -> None:
    client = call.instance
    if client._transport is not None and (connection := _connections.pop(client._transport, None)):
        connection.take({"type": "session_shutdown", "reason": "quit" if client._closed else "exit"})
        connection.parent_offer.close()


ADAPTER = Adapter(
    requires=["pi-agent-python-sdk>=0.2"],
    patches=[
        Patch("pi_agent._transport:Transport.start", _start),
        Wrap("pi_agent._transport:Transport.request", _request),
        Wrap("pi_agent.client:AsyncPiClient._on_event", _on_event),
        before("pi_agent.client:AsyncPiClient._on_failure", _on_failure),
    ],
)

"""The Python end of `bridge.js`: events come in on stdin, and answers go out on stdout."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import turntrace
from turntrace.adapter import capturing, guard, recording, start_thread, warn_once
from turntrace.pi import command, omp_export, other_extensions
from turntrace.pi.content import Json
from turntrace.pi.parent_offer import ParentOffer
from turntrace.pi.reducer import Reducer
from turntrace.pi.replies import nanoseconds
from turntrace.pi.sessions import count_prompts
from turntrace.recording import lifecycle, origin
from turntrace.settings.switch import switch_that_is_off


class Bridge:
    """The sessions of one host. Subagents that run inside it have sessions of their own."""

    def __init__(self, host: str, folder: str, reply: Callable[[Json], None]) -> None:
        self._host, self._reply = host, reply
        self._parent_offer = ParentOffer(folder)
        self._sessions: dict[int, Reducer] = {}
        self._status = ""

    def serve(self, lines: Iterable[bytes]) -> None:
        self._say_what_is_wanted()
        try:
            for line in lines:
                if line.endswith(b"\n"):  # Otherwise the host died while writing it.
                    with guard(f"reading an event from {self._host}"):
                        self._take(json.loads(line))
        finally:
            for session in reversed(self._sessions.values()):
                session.feed({"type": "session_shutdown", "reason": "exit"})
            self._parent_offer.close()

    def _take(self, event: Json) -> None:
        kind, session = event["type"], self._sessions.get(event.get("source", 0))
        if kind == "sync":
            self._reply({"answers": event["ask"]})
            return
        if kind == "command":
            start_thread(lambda: self._answer(event, session), "turntrace-command")
            return
        if "entries" in event:
            event = {**event, "prompts": count_prompts(event["entries"])}
            session = self._sessions[event["source"]] = session or self._new_session(event)
            session.file = event.get("file")
        if session is None:
            return
        carrier, run = self._parent_offer.carrier, session.run
        session.feed(event, nanoseconds(event["at"]))
        # Oh My Pi would keep the first prompt's variables for good.
        if self._parent_offer.carrier != carrier and self._host == "pi":
            carrier = self._parent_offer.carrier
            self._reply({"env": origin.as_environment(carrier) if carrier else {}})
        if kind == "session_shutdown":
            del self._sessions[event["source"]]
        elif session.run is not run or "entries" in event:
            self._show_status()

    def _new_session(self, event: Json) -> Reducer:
        session = Reducer(self._host, settles=self._host == "pi")
        session.tools.parent_offer = self._parent_offer
        others = [*self._sessions.values()]
        named = [each for each in others if each.file and each.file == event.get("parentSession")]
        for above in named or others:
            busy = above.tools.likely_parent() if above.tools.open else None
            if parent := (named and above.tools.spawner) or busy or above.tools.spawner:
                session.parent, session.agent, session.prompts = parent, "subagent", None
                above.tools.subagents += 1
                break
        return session

    def _answer(self, event: Json, session: Reducer | None) -> None:
        text = command.answer(event.get("args") or "", session, keys=event.get("keys"))
        self._say_what_is_wanted()  # `setup` may have changed it.
        self._reply({"answers": event["ask"], "text": text})
        self._show_status()

    def _say_what_is_wanted(self) -> None:
        raw = "raw" in lifecycle.pipeline().settings.captured
        self._reply({"wanted": {"content": capturing(), "raw": raw}})

    def _show_status(self) -> None:
        if (status := command.status_line()) != self._status:
            self._status = status
            self._reply({"status": status})


def main(host: str, folder: str) -> None:
    if switch_that_is_off():
        return
    # The default service name is the program's.
    sys.argv[0], sys.modules["__main__"].__spec__ = host, None
    turntrace.instrument(**omp_export.settings_beside_it() if host == "omp" else {})
    if not recording(host):
        return
    for advice in other_extensions.advice(host, Path.cwd()):
        warn_once(advice)
    writing = threading.Lock()

    def reply(message: Json) -> None:
        with writing, suppress(OSError):  # The host has gone, and its events are still to be delivered.
            os.write(1, json.dumps(message).encode() + b"\n")

    Bridge(host, folder, reply).serve(sys.stdin.buffer)

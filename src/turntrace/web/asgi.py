"""ASGI: a request lasts until its app returns, which is after its streamed body and background tasks."""

import asyncio
from functools import partial
from typing import Any

from opentelemetry import trace

from turntrace.adapter import guard, now_ns, suppress
from turntrace.model.blocks import task_or_thread
from turntrace.recording.activation import UNIT
from turntrace.recording.units import Unit
from turntrace.web import shared_workers
from turntrace.web.request import SOURCE, Request, is_in_nothing, may_begin_request, request_here

# A task that a handler starts just before it waits for the next message has begun its work by then.
_IDLE_SECONDS = 0.1


class _Request(Request):
    def headers(self) -> dict[str, str]:
        pairs = self.raw.get("headers", ())
        return {name.decode("latin-1").lower(): value.decode(errors="replace") for name, value in pairs}

    def is_from_client_of(self, scope: Any) -> bool:
        return bool(self.raw.get("client") == scope.get("client"))

    def route(self) -> str:
        # FastAPI keeps the prefixes of included routers apart from the route.
        route = self.raw.get("fastapi", {}).get("effective_route_context") or self.raw.get("route")
        is_mount = hasattr(route, "routes")
        return super().route() + ("" if is_mount or self._route else getattr(route, "path", None) or "")


class _Connection(_Request):
    """A WebSocket, which is no unit itself. Each message is one, until the next arrives."""

    _latest: Unit | None = None
    _receiver: "asyncio.Task[Any] | None" = None

    def __init__(self, scope: Any) -> None:
        super().__init__(scope, "GET")
        self.ended, self._is_open = True, True

    def here(self) -> Unit:
        # A task that was made only to receive, as by `wait_for`, has left the message to its maker.
        is_for_maker = self._receiver is not None and self._receiver.done()
        return self._latest if self._latest is not None and is_for_maker else self

    def end(self, error: BaseException | None = None) -> None:
        self._is_open, self.error = False, None
        self._end_message(error)

    async def receive(self, receive: Any) -> Any:
        if self._latest is not None and self._latest.first is not None:
            with suppress(RuntimeError):  # The loop is Trio's.
                asyncio.get_running_loop().call_later(_IDLE_SECONDS, _end_if_idle, self._latest, now_ns())
        message = await receive()
        with guard("beginning a WebSocket message's unit"):
            self._end_message(None)
            if self._is_open and message["type"] == "websocket.receive":
                self._begin_message()
        return message

    def _begin_message(self) -> None:
        unit = self._latest = Unit(self.route() or "WebSocket", SOURCE)
        unit.ends_with_work, unit.labels_from = True, self
        unit.shared_trace_id = trace.get_current_span().get_span_context().trace_id
        UNIT.set(unit)
        with suppress(RuntimeError):
            self._receiver = asyncio.current_task()

    def _end_message(self, error: BaseException | None) -> None:
        if self._latest is not None:
            # A client that leaves is no failure of the message before.
            self._latest.end(None if "Disconnect" in type(error).__name__ else error)
            self._latest = self._receiver = None


def _end_if_idle(message: Unit, since_ns: int) -> None:
    """End a message whose handler has done its work and waits for the next, which may take minutes."""
    work = (span for root in message.roots() for span in list(root.unfinished))
    if all(span.ended and span.start_ns < since_ns for span in work):
        message.end()


def serve(app: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return _serve(app, *args, **kwargs)


async def _serve(app: Any, scope: Any, receive: Any, send: Any) -> Any:
    kind = scope.get("type")
    if kind not in ("http", "websocket") or not _is_new(scope):
        return await app(scope, receive, send)
    shared_workers.watch()
    if kind == "http":
        request = _Request(scope, scope.get("method"))
    else:
        request = connection = _Connection(scope)
        receive = partial(connection.receive, receive)
    token = UNIT.variable.set(request.as_entries(task_or_thread()))
    try:
        return await app(scope, receive, send)
    except BaseException as error:
        request.error = error
        raise
    finally:
        request.end(request.error)
        try:  # noqa: SIM105 - `suppress` would add a microsecond to every request.
            UNIT.variable.reset(token)
        except ValueError:
            pass  # The garbage collector is closing the coroutine.


def _is_new(scope: Any) -> bool:
    """Return whether this is a request of its own, and not a mounted app's part in one."""
    if is_in_nothing():
        return True
    outer = UNIT.get()
    if isinstance(outer, _Request):
        if "app" in scope:
            return False
        # A server may start a connection's next request in the context of the one before.
        if outer.is_from_client_of(scope):
            return True
    return may_begin_request()


def note_routing(call: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if args and isinstance(request := request_here(), _Request) and request.is_from_client_of(args[0]):
        request.raw = args[0]  # A middleware may have copied it.
        request.routed()
    return call(*args, **kwargs)


def note_mount(handle: Any, mount: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(request := request_here(), _Request):
        request.mounts += mount.path
    return handle(*args, **kwargs)

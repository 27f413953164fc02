"""Web frameworks: each request, and each WebSocket message, is a unit."""

import sys
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, before
from turntrace.recording.activation import UNIT
from turntrace.web import asgi, chat_ui, shared_workers, wsgi
from turntrace.web.request import Request, request_here

# Each keeps one request open for many prompts, or starts tasks that serve later requests.
_TRANSPORTS = (
    "mcp.server.sse:SseServerTransport.connect_sse",
    "mcp.server.streamable_http:StreamableHTTPServerTransport.handle_request",
    "mcp.server.streamable_http_manager:StreamableHTTPSessionManager.handle_request",
    "mcp.server.websocket:websocket_server",
    "engineio.server:Server.handle_request",
    "engineio.async_server:AsyncServer.handle_request",
    "gradio.queueing:Queue.start",
)


def _carries_many_prompts(call: Call) -> None:
    if isinstance(request := UNIT.get(), Request):
        request.dissolve()


def _preprocess_in_flask(preprocess: Any, app: Any, args: Any, kwargs: Any) -> Any:
    result = preprocess(*args, **kwargs)
    if (request := request_here()) is not None:
        rule = getattr(request.raw.get("werkzeug.request"), "url_rule", None)
        request.routed(None if rule is None else rule.rule)
    return result


def _resolve_in_django(resolve: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    match = resolve(*args, **kwargs)
    if (request := request_here()) is not None:
        request.routed("/" + str(match.route or "").removeprefix("^").removesuffix("$"))
    return match


def _answer_with_500(call: Call) -> None:
    if (request := request_here()) is not None:
        request.error = sys.exception()


_ON_EVERY_REQUEST = {
    "starlette.applications:Starlette.__call__": asgi.serve,
    # The innermost middleware, so the app's own span for the request is open by then.
    "starlette.middleware.exceptions:ExceptionMiddleware.__call__": asgi.note_routing,
    "starlette.routing:Mount.handle": asgi.note_mount,
    "flask.app:Flask.wsgi_app": wsgi.serve,
    # OpenTelemetry opens the app's own span in a `before_request` function.
    "flask.app:Flask.preprocess_request": _preprocess_in_flask,
    "django.core.handlers.wsgi:WSGIHandler.__call__": wsgi.serve,
    "django.core.handlers.asgi:ASGIHandler.__call__": asgi.serve,
    "django.core.handlers.base:BaseHandler.resolve_request": _resolve_in_django,
    "asyncio.queues:Queue.put_nowait": shared_workers.put,
    "asyncio.queues:Queue.get_nowait": shared_workers.get,
}
_ERROR_HANDLERS = (
    "flask.app:Flask.handle_exception",
    "django.core.handlers.exception:handle_uncaught_exception",
)
_STREAMLIT_SCRIPT = "streamlit.runtime.scriptrunner.script_runner:exec_func_with_error_handling"

ADAPTER = Adapter(
    requires=["starlette>=0.37", "flask>=2.3", "django>=4.2", "gradio>=5.49", "streamlit>=1.50"],
    patches=[
        *(Wrap(target, wrapper, optional=True, hot=True) for target, wrapper in _ON_EVERY_REQUEST.items()),
        Wrap("asyncio.queues:Queue.get", shared_workers.wait, optional=True),
        Wrap("gradio.utils:get_function_with_locals", chat_ui.prepare_gradio_handler, optional=True),
        Wrap(_STREAMLIT_SCRIPT, chat_ui.run_streamlit_script, optional=True),
        before(_ERROR_HANDLERS, _answer_with_500, optional=True),
        before(_TRANSPORTS, _carries_many_prompts, optional=True),
    ],
)

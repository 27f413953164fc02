"""Groups a client's own retries into one model call. Without it, each attempt is a call of its own."""

from contextvars import ContextVar
from typing import Any

from turntrace.adapter import Adapter, Wrap, end, log_event
from turntrace.diagnostics import guard
from turntrace.records import Generation


class Attempts:
    """The sends inside one `request` of a client. A failed one waits here in case another follows."""

    __slots__ = ("_error", "_failed", "_response", "_retries", "_token")

    def __enter__(self) -> None:
        self._failed: Generation | None = None
        self._retries = 0
        self._token = ATTEMPTS.set(self)

    def hold(self, generation: Generation, response: Any, error: BaseException | None) -> None:
        self._failed, self._response, self._error = generation, response, type(error).__name__

    def retried(self) -> Generation | None:
        """The call that this send is another attempt at, if it is one."""
        generation, self._failed = self._failed, None
        if generation is not None:
            self._retries += 1
            cause = self._error if self._response is None else str(self._response.status_code)
            log_event(
                "retry", {"attempt": self._retries, "error.type": cause}, span=generation, severity="warn"
            )
        return generation

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        generation, response = self._failed, getattr(self, "_response", None)
        with guard("ending a model call"):
            if generation is not None and response is not None:
                generation.status_code = response.status_code
                generation.content_type = response.headers.get("content-type", "")
                if hasattr(response, "_content"):  # Only if the client has read it: we never do.
                    generation.chunks, generation.times = [response.content], [0]
        if generation is not None:
            end(generation, error)
        try:
            ATTEMPTS.reset(self._token)
        except ValueError:
            return  # The garbage collector is closing a coroutine, outside its task.


ATTEMPTS: ContextVar[Attempts | None] = ContextVar("turntrace.attempts", default=None)


def _request(request: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with Attempts():
        return request(*args, **kwargs)


async def _async_request(request: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with Attempts():
        return await request(*args, **kwargs)


ADAPTER = Adapter(
    requires=["openai>=1.109", "anthropic>=0.69", "groq", "cerebras-cloud-sdk"],
    patches=[
        Wrap(f"{package}._base_client:{client}.request", wrapper)
        for package in ("openai", "anthropic", "groq", "cerebras.cloud.sdk")
        for client, wrapper in (("SyncAPIClient", _request), ("AsyncAPIClient", _async_request))
    ],
)

"""Groups a client's own retries into one model call. Without it, each attempt is a call of its own."""

from contextvars import ContextVar
from typing import Any

from turntrace.adapter import Adapter, Wrap, end, log_event
from turntrace.model import keys
from turntrace.recording.spans import switched_on
from turntrace.records import Generation


class Attempts:
    """The sends inside one request of a client. A failed one waits here in case another follows."""

    __slots__ = ("_open", "_refusal", "_retries", "_token", "failed")

    def __enter__(self) -> None:
        self.failed: Generation | None = None
        self._open, self._retries = True, 0
        self._token = ATTEMPTS.set(self)

    def hold(self, generation: Generation, error: BaseException | None) -> Generation | None:
        """Keep the call open for a retry. Return an unexported record to take this attempt's reply."""
        if not self._open:
            return None  # A task that was started inside the request has outlived it.
        if not switched_on("client-retries"):
            return None  # The first request begins before the settings are read.
        self._give_up(None)
        self.failed = generation
        self._refusal = Generation(api=generation.api, pipeline=generation.pipeline)
        self._refusal.error_type = None if error is None else type(error).__name__
        return self._refusal

    def retried(self, attempt: Generation) -> Generation | None:
        """Return the call that `attempt` retries, if any."""
        generation = self.failed
        if generation is None or generation.exchange.path != attempt.exchange.path:
            return None
        self.failed = None
        self._retries += 1
        cause = self._refusal.error_type or str(self._refusal.exchange.status_code)
        log_event(
            "retry", {"attempt": self._retries, keys.ERROR_TYPE: cause}, span=generation, severity="warn"
        )
        return generation

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._open = False
        if self.failed is not None:
            self._give_up(error)
        try:
            ATTEMPTS.reset(self._token)
        except ValueError:
            return  # The garbage collector is closing a coroutine, outside its task.

    def _give_up(self, error: BaseException | None) -> None:
        generation, self.failed = self.failed, None
        if generation is None:
            return
        last = self._refusal
        last.ended = True
        generation.exchange.copy_reply(last.exchange)
        if error is None and last.error_type:
            generation.fail(last.error_type)
        end(generation, error)


ATTEMPTS: ContextVar[Attempts | None] = ContextVar("turntrace.attempts", default=None)


def _request(request: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with Attempts():
        return request(*args, **kwargs)


async def _async_request(request: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with Attempts():
        return await request(*args, **kwargs)


_STAINLESS = ("openai", "anthropic", "groq", "cerebras.cloud.sdk")
_GOOGLE = "google.genai._api_client:BaseApiClient"

# All are optional: a client that has moved its loop loses the grouping, and the others keep theirs.
ADAPTER = Adapter(
    requires=[
        *("openai>=1.109", "anthropic>=0.69", "groq", "cerebras-cloud-sdk"),
        *("google-genai>=1.40", "botocore", "aiobotocore", "dspy"),
    ],
    patches=[
        Wrap(target, wrapper, optional=True)
        for target, wrapper in (
            *((f"{package}._base_client:SyncAPIClient.request", _request) for package in _STAINLESS),
            *((f"{package}._base_client:AsyncAPIClient.request", _async_request) for package in _STAINLESS),
            (f"{_GOOGLE}._request", _request),
            (f"{_GOOGLE}._async_request", _async_request),
            ("botocore.client:BaseClient._make_api_call", _request),
            ("aiobotocore.client:AioBaseClient._make_api_call", _async_request),
            ("dspy.clients.execution:execute", _request),
            ("dspy.clients.execution:aexecute", _async_request),
        )
    ],
)

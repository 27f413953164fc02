"""The one owner of the process's state. Start-up loads it, so it imports nothing heavy."""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from turntrace.util import top_process

if TYPE_CHECKING:
    from turntrace.patching.installation import Installation
    from turntrace.pipeline.pipeline import Pipeline
    from turntrace.process.sigterm import SigtermHandler
    from turntrace.records import Span

T = TypeVar("T")
CEILING_VARIABLE = "TURNTRACE_NARROWED_TO"
TENANT_VARIABLE = "TURNTRACE_WORKS_FOR"  # URL-encoded.
ROUTES_VARIABLE = "TURNTRACE_PARENT_ROUTES"


class Runtime:
    def __init__(self) -> None:
        self.loaded_ns = time.time_ns()
        self.started = False
        self.capturing = False  # Inside `capture()`, where the app under test cannot name a destination.
        self.overrides: Mapping[str, Any] = {}  # The arguments of `instrument()`.
        self.pipeline: Pipeline | None = None  # Built for `overrides` by the first traced call.
        self.installations: dict[str, Installation] = {}  # By adapter name.
        self.sigterm: SigtermHandler | None = None  # Made once the program imports an SDK.
        self.open_spans: dict[Span, None] = {}
        self.submitted_since_exit_flush = False
        self.warned: dict[str, str] = {}  # The message for each key.
        self.read_privacy_ceiling()
        self.retire_senders()

    @property
    def needs_exit_flush(self) -> bool:
        return self.submitted_since_exit_flush or bool(self.open_spans)

    def configure(self, overrides: Mapping[str, Any]) -> None:
        """Replace the arguments of `instrument()`. The next traced call reads the settings again."""
        if not self.capturing:
            self.overrides = overrides
            self.use(None)

    def use(self, pipeline: "Pipeline | None") -> None:
        """Put `pipeline` in force, and mute the adapters that its settings disable."""
        self.pipeline = pipeline
        for installation in list(self.installations.values()):
            installation.follow_settings()

    def read_privacy_ceiling(self) -> None:
        """Read the most that this process may capture, which a parent inside a narrower `context` sets."""
        text = os.environ.get(CEILING_VARIABLE)
        self.privacy_ceiling = None if text is None else frozenset(text.split(",")) - {"", "nothing"}

    @property
    def parent_has_tenants(self) -> bool:
        """Whether the parent process keeps its tenants' data from the usual destinations."""
        return ROUTES_VARIABLE in os.environ

    def retire_senders(self) -> None:
        """Stop the senders built so far, which leave their files in the spool."""
        self.senders: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the part of delivery that was built for `key`, while it is in use. For the worker's turn."""
        found: T = self.senders.get(key) or self.senders.setdefault(key, build())
        return found

    def stop(self) -> None:
        """Remove every patch and the signal handler."""
        self.started = False
        top_process.resign()
        while self.installations:
            self.installations.popitem()[1].remove()
        if self.sigterm is not None:
            self.sigterm.remove()


runtime = Runtime()

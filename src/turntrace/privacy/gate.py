"""Decides what each destination sees of a span, log or score."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from turntrace.model import keys
from turntrace.model.calls import AttributeValue
from turntrace.model.finished import Attributes, FinishedLog, FinishedSpan, Score
from turntrace.privacy import paths, policy, secrets
from turntrace.privacy.masking import Masker
from turntrace.privacy.patterns import REDACTED, digest
from turntrace.records import Event, Generation, Identity, Span
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.util.diagnostics import guard, suppress
from turntrace.util.interruptions import ON_OUR_THREAD

if TYPE_CHECKING:
    from turntrace.privacy.content import Content, Contents

MAX_STOP_SEQUENCES = 64
MAX_LABEL_CHARS = 200
MAX_CACHED_LABEL_CHARS = 400
_REDACTED = REDACTED.decode()
_CONTENT_IS_OFF = "Not captured. To see prompts and answers, set TURNTRACE_PRIVACY=conversations."


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.on_new_secret: Callable[[], None] | None = None  # For whoever keeps the results of `label`.
        # All destinations share the labels. `local` keeps paths unasked, which must not widen the others.
        self._labels_keep_paths = not settings.has_tenants and all(
            "paths" in each.capture and (each.kind != "local" or "paths" in settings.capture)
            for each in settings.destinations
        )
        self._cached_label = lru_cache(maxsize=2048)(self._label)
        self._hashed = lru_cache(maxsize=8)(paths.hashed_text)
        self._shapes_for = lru_cache(maxsize=64)(self._shapes)
        self._environment = dict(_raw_environment())
        self._masker = Masker(settings.credentials | secrets.environment_secrets())
        self._record: Span | None = None
        self._made: dict[policy.Kinds, Content] = {}
        self._source = None
        if "source_metadata" in settings.captured:
            from turntrace.privacy.source import Source

            self._source = Source()

    def label(self, text: str) -> str:
        """Make a name or id safe to send. Different ones stay different, even when cut."""
        return self._cached_label(text) if len(text) <= MAX_CACHED_LABEL_CHARS else self._label(text)

    def labelled(self, attributes: Mapping[str, AttributeValue], prefix: str = "") -> Attributes:
        """Return `attributes` with each text made safe, and `prefix` before each key."""
        found: Attributes = {}
        for key, value in attributes.items():
            if isinstance(value, list):
                value = [*map(self.label, value)]
            found[prefix + key] = self.label(value) if isinstance(value, str) else value
        return found

    def learn(self, credentials: Iterable[str]) -> None:
        """Mask these secrets too, from now on."""
        if self._masker.learn(credentials):
            self._cached_label.cache_clear()
            if self.on_new_secret is not None:
                self.on_new_secret()
            if "_contents" in vars(self):
                self._contents.forget()

    def release(
        self, span: FinishedSpan, record: Span, identity: Identity, destination: DestinationSettings
    ) -> FinishedSpan:
        allowed = policy.narrowed(destination.capture, identity.privacy)
        if identity.metadata or span.is_local_root:
            extra = self._source_metadata(allowed, destination) if span.is_local_root else {}
            if identity.metadata:
                extra = self._hidden_metadata(identity) | extra
            span = replace(span, attributes=span.attributes | extra)
        released = span
        if not allowed.isdisjoint(policy.EVERY_KIND):
            with guard("masking content"):
                released = self._with_content(span, record, identity, destination, allowed)
        return _for_langfuse(released, record, destination, has_content=released is not span)

    def release_log(
        self,
        log: FinishedLog,
        event: Event,
        identity: Identity,
        destination: DestinationSettings,
        span: Span | None = None,
    ) -> FinishedLog:
        own = self.labelled(event.attributes)
        log = replace(log, attributes=log.attributes | own | self._hidden_metadata(identity))
        allowed = policy.narrowed(destination.capture, identity.privacy)
        with guard("masking content"):
            content = self._event_content(event, policy.allowed_in(span, allowed) if span else allowed)
            return replace(log, attributes=log.attributes | content)
        return log

    def release_score(self, score: Score, identity: Identity, destination: DestinationSettings) -> Score:
        released = replace(
            score,
            name=self.label(str(score.name)),
            value=self.label(score.value) if isinstance(score.value, str) else score.value,
            session_id=score.session_id and self.label(score.session_id),
            comment=None,
            environment=self.label(str(identity.propagated.get("environment", ""))) or None,
        )
        allowed = policy.narrowed(destination.capture, identity.privacy)
        # A judge's comment is apt to quote the question and the answer.
        if score.comment and allowed >= policy.INPUTS | policy.OUTPUTS:
            with guard("masking content"):
                released = replace(released, comment=self._text(score.comment, allowed))
        return released

    @cached_property
    def _contents(self) -> "Contents":
        from turntrace.privacy.content import Contents

        return Contents(self._masker, self._settings.limits)

    def _label(self, text: str) -> str:
        masked = self._masker.mask(text, MAX_CACHED_LABEL_CHARS * 10, self._labels_keep_paths, is_id=True)
        if masked == _REDACTED and len(text) >= 32:
            # A session may go by its token. Only a secret too long to guess gets a fingerprint.
            return f"[REDACTED:{digest(text.encode(errors='replace'))}]"
        if len(masked) <= MAX_LABEL_CHARS:
            return masked
        # With the middle, which masking may have cut out.
        whole = masked + text[MAX_CACHED_LABEL_CHARS * 5 :]
        return f"{masked[: MAX_LABEL_CHARS - 15]}...{digest(whole.encode(errors='replace'))}"

    def _text(self, text: str, allowed: policy.Kinds) -> str:
        return self._contents.cleaner(allowed).text(str(text), self._settings.limits.string_length)

    def _with_content(
        self,
        span: FinishedSpan,
        record: Span,
        identity: Identity,
        destination: DestinationSettings,
        allowed: policy.Kinds,
    ) -> FinishedSpan:
        if record is not self._record:
            self._record, self._made = record, {}
            self._contents.provenance.note(record, identity.session_id)
        content = self._made.get(allowed)
        # The settings do not list a tenant's destinations, so its shape may be missing.
        if content is None or destination.type.shape not in content.attributes:
            shapes = self._shapes_for(destination.type.shape, allowed, identity.privacy)
            content = self._made[allowed] = self._contents.of(record, allowed, shapes)
        added: Any = content.attributes[destination.type.shape]
        if self._settings.redact is not None or not destination.type.takes_bytes:
            added = {key: value.decode() if type(value) is bytes else value for key, value in added.items()}
        span = replace(span, attributes=span.attributes | added)
        if destination.type.shape == "langfuse":
            span.media = content.uploads

        allowed = policy.allowed_in(record, allowed)
        request = record.request if isinstance(record, Generation) else None
        if request is not None and request.stop_sequences and allowed >= policy.INPUTS:
            stops = request.stop_sequences[:MAX_STOP_SEQUENCES]
            span.attributes["gen_ai.request.stop_sequences"] = [self._text(each, allowed) for each in stops]
        if span.failed and record.error_text and "errors" in allowed:
            span.status_message = f"{span.status_message}: {self._text(record.error_text, allowed)}"
        if record.events:
            span.events = [
                replace(done, attributes=done.attributes | self._event_content(event, allowed))
                for done, event in zip(span.events, record.events, strict=False)
            ]
        if span.is_local_root and "cwd" in allowed:
            with suppress(OSError):  # The folder may have been deleted.
                span.attributes.setdefault(
                    f"{keys.METADATA_PREFIX}cwd", self._directory(os.getcwd(), allowed)
                )
        return span

    def _shapes(self, own: str, allowed: policy.Kinds, privacy: policy.Kinds | None) -> tuple[str, ...]:
        """Return the shapes of all destinations that allow these kinds, to clean content once for them."""
        alike = (d for d in self._settings.destinations if policy.narrowed(d.capture, privacy) == allowed)
        return tuple(sorted({own, *(each.type.shape for each in alike)}))

    def _event_content(self, event: Event, allowed: policy.Kinds) -> Attributes:
        return {
            key: self._directory(text, allowed) if kind == "cwd" else self._text(text, allowed)
            for kind, texts in (event.content or {}).items()
            if policy.needed_for_event(event.name, kind) <= allowed
            for key, text in texts.items()
            if text
        }

    def _directory(self, path: str, allowed: policy.Kinds) -> str:
        return self._text(path, allowed) if "paths" in allowed else self._hashed(path)

    def _hidden_metadata(self, identity: Identity) -> Attributes:
        """Redact the metadata whose key names a secret, such as `api_key`. `label` sees only the value."""
        return {
            keys.METADATA_PREFIX + self.label(str(key)): _REDACTED
            for key, value in identity.metadata.items()
            if (kind := secrets.key_secrecy(str(key)))
            and not isinstance(value, bool | None)
            and secrets.is_secret(kind, str(value)[:200].encode(errors="replace"))
        }

    def _source_metadata(self, allowed: policy.Kinds, destination: DestinationSettings) -> Attributes:
        if self._source is None or "source_metadata" not in allowed:
            return {"source_type": "disabled"}
        # With the `app` destination, the app's own threads bring records here, and they must not wait.
        is_apps_thread = not ON_OUR_THREAD.get() and any(
            each.type.live for each in self._settings.destinations
        )
        facts = self._source.facts(wait=not is_apps_thread)
        if destination.type.shape == "langfuse":
            return facts | {keys.METADATA_PREFIX + key: value for key, value in facts.items()}
        return facts

    def notice_new_secrets(self) -> None:
        """Learn the keys that the app has added to its environment, or rotated. The old ones stay known."""
        if _raw_environment() != self._environment:
            self._environment = dict(_raw_environment())
            self.learn(secrets.environment_secrets())


def _for_langfuse(
    span: FinishedSpan, record: Span, destination: DestinationSettings, has_content: bool
) -> FinishedSpan:
    """Add what keeps Langfuse from misreading a span with, or without, its content."""
    is_langfuse = destination.type.shape == "langfuse"
    added: Attributes = {}
    # Langfuse, behind a Collector too, would count the tokens of the content and price them.
    if isinstance(record, Generation) and keys.USAGE_DETAILS not in span.attributes:
        added = {keys.USAGE_DETAILS: keys.NO_USAGE} if is_langfuse or has_content else {}
    if is_langfuse and span.is_local_root and not has_content:
        added[f"{keys.OBSERVATION_METADATA_PREFIX}content"] = _CONTENT_IS_OFF
    return replace(span, attributes=span.attributes | added) if added else span


def _raw_environment() -> Any:
    """Return the dict behind `os.environ`, which compares a hundred times faster than `os.environ` does."""
    return getattr(os.environ, "_data", os.environ)

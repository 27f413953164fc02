"""JSON into structs, forgiving what real servers send: an odd field costs that field and nothing else."""

import json
import math
from collections.abc import Callable, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Generic, Self, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Raw, Struct

Kind = TypeVar("Kind")
Source = TypeVar("Source")

# The bounds keep a number fit for an attribute, and shut out NaN and the infinities.
Count = Annotated[int, Meta(ge=0, le=2**53)] | None
Whole = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None
# A call's input or output. It may be impossible, as -1 is, which says more than its absence would.
Tokens = Whole
Number = Annotated[float, Meta(ge=-1e18, le=1e18)] | None
Dollars = Annotated[float, Meta(ge=0, le=1e9)] | None
# A provider's own keyword. These leave with content off, so prose is not accepted as one.
Word = Annotated[str, Meta(pattern=r"\A[\w.:/-]{0,80}\Z")] | None

ABSENT = Raw()
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


class Shape(Struct, omit_defaults=True, gc=False):
    """Part of a provider's JSON. Every field is optional, and those not named are skipped unread."""

    @classmethod
    def from_json(cls, data: bytes) -> Self | None:
        return _decoder_of(cls)(data)  # type: ignore[no-any-return]


class CamelShape(Shape, rename="camel"):
    pass


class Typed(Shape):
    """An object of which only the type matters."""

    type: Word = None


class Decoder(Generic[Kind]):
    def __init__(self, kind: type[Kind] | UnionType) -> None:
        self._kind = kind
        self._decoder: msgspec.json.Decoder[Kind] = msgspec.json.Decoder(kind, strict=False)

    def __call__(self, data: bytes) -> Kind | None:
        """Return the value, or None if `data` is not JSON of this kind at all."""
        try:
            return self._decoder.decode(data)
        except _UNREADABLE:
            return self._salvage(bytes(data))

    def each(self, documents: Sequence[bytes]) -> list[Kind]:
        """Decode the `documents` that can be read, in one call if all are valid."""
        try:
            return self._decoder.decode_lines(b"\n".join(documents))
        except _UNREADABLE:
            return [value for value in map(self, documents) if value is not None]

    def _salvage(self, data: bytes) -> Kind | None:
        try:
            text = data.decode("utf-8-sig", "replace")
            value = json.loads(text, parse_constant=_finite, parse_float=_finite, strict=False)
            text = json.dumps(_fit(value, self._kind), ensure_ascii=False)
            # The round trip replaces half of a surrogate pair.
            return self._decoder.decode(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        except _UNREADABLE:
            return None


class Translator(Decoder[Kind]):
    """Decodes one format's JSON, and gives it in another's terms."""

    def __init__(self, source: type[Source], translate: Callable[[Source], Kind]) -> None:
        self._source: Decoder[Any] = Decoder(source)
        self._translate: Callable[[Any], Kind] = translate

    def __call__(self, data: bytes) -> Kind | None:
        return None if (value := self._source(data)) is None else self._translate(value)

    def each(self, documents: Sequence[bytes]) -> list[Kind]:
        return [*map(self._translate, self._source.each(documents))]


read_value: Decoder[object] = Decoder(object)
read_text = Decoder(str)
read_list, read_object = Decoder(list[Raw]), Decoder(dict[str, Raw])  # What is inside stays undecoded.
_decoder_of: Callable[[type[Shape]], Any] = cache(Decoder)


def as_raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def _fit(value: Any, kind: Any) -> Any:
    """Return `value` without the parts that `kind` would refuse, or None if it refuses all."""
    if value is None or kind is Any or kind is Raw:
        return value
    for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,):
        if get_origin(option) is list:
            if isinstance(value, list):
                items = (_fit(item, get_args(option)[0]) for item in value)
                return [item for item in items if item is not None]
        elif isinstance(option, type) and issubclass(option, Struct):
            if isinstance(value, dict):
                fields = ((name, _fit(value.get(name), inner)) for name, inner in _fields(option))
                return {name: field for name, field in fields if field is not None}
        else:
            try:
                return msgspec.convert(value, option, strict=False)
            except (msgspec.ValidationError, UnicodeError):
                continue
    return None


@cache
def _fields(shape: type[Struct]) -> list[tuple[str, Any]]:
    return [(field.encode_name, field.type) for field in msgspec.structs.fields(shape)]

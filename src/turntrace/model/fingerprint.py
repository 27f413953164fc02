"""Tells whether two of the app's values are equal, without keeping either."""

import msgspec

# A value's hash, and its length as text.
Fingerprint = tuple[int, int]


def fingerprint(value: object) -> Fingerprint | None:
    """Return None for a value that is not plain data, as nothing is known of its equality."""
    try:
        text = value if type(value) is str else _encode(value)
    except (TypeError, ValueError, AttributeError, RuntimeError, OverflowError, msgspec.EncodeError):
        return None
    return hash(text), len(text)


def _fields_of(value: object) -> object:
    if not hasattr(type(value), "__pydantic_validator__"):
        raise TypeError
    return vars(value), object.__getattribute__(value, "__pydantic_extra__")


_encode = msgspec.json.Encoder(enc_hook=_fields_of).encode

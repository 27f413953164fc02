"""Markers for media, and the checks that an image passes before it is sent."""

import binascii
import re
from typing import Literal

from turntrace.model.finished import MediaUpload

MAX_IMAGE_BYTES = 600_000
MAX_SPAN_IMAGE_BYTES = 750_000

# How base64 of each image format begins. Only these are ever sent.
_IMAGE_OPENINGS = {
    "iVBORw0KGg": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
}
_DATA_URI = r"data:([\w.+-]{1,40}+/[\w.+-]{1,100}+)?(?:;[\w-]{1,20}+=[\w.-]{1,60}+){0,3};base64,"
_BASE64 = r"[A-Za-z0-9+/_=-]"
_MIN_BARE_CHARS = 1024


class Image:
    """A checked image inside a value. Each shape writes it in its own way."""

    def __init__(self, upload: MediaUpload, base64: str) -> None:
        self.upload, self.base64 = upload, base64


class Images:
    """Admits a span's images while they fit."""

    def __init__(self) -> None:
        self.field: Literal["input", "output"] = "input"
        self.uploads: list[MediaUpload] = []
        self._room = MAX_SPAN_IMAGE_BYTES

    def admit(self, base64: str) -> Image | None:
        mime_type = image_type(base64)
        if mime_type is None or decoded_size(base64) > min(MAX_IMAGE_BYTES, self._room):
            return None
        try:
            data = binascii.a2b_base64(base64.replace("-", "+").replace("_", "/"), strict_mode=True)
        except ValueError:
            return None
        if mime_type == "image/webp" and data[8:12] != b"WEBP":
            return None
        self._room -= len(data)
        self.uploads.append(MediaUpload(field=self.field, mime_type=mime_type, data=data))
        return Image(self.uploads[-1], binascii.b2a_base64(data, newline=False).decode())


def marker(what: str | None, size: int | None) -> str:
    return f"[{what or 'binary data'}]" if size is None else f"[{what or 'binary data'}, {size} bytes]"


def image_type(base64: str) -> str | None:
    start = base64[:10].replace("_", "/")  # Google's clients use the URL-safe alphabet.
    return next((kind for opening, kind in _IMAGE_OPENINGS.items() if start.startswith(opening)), None)


def decoded_size(base64: str) -> int:
    return len(base64) * 3 // 4 - base64[-2:].count("=")


def as_encoded(text: str) -> tuple[str | None, str] | None:
    """Return the type and base64 of a string that is nothing but a data URI or an encoded file."""
    if len(text) < 32:
        return None
    uri = re.match(_DATA_URI, text) if text.startswith("data:") else None
    if uri is not None:
        mime_type, base64 = uri[1], text[uri.end() :]
    elif " " in text[:_MIN_BARE_CHARS]:
        return None
    else:
        mime_type, base64 = image_type(text), text
        if mime_type is None and (len(text) < _MIN_BARE_CHARS or len(set(text[:_MIN_BARE_CHARS])) < 40):
            return None
    return (mime_type, base64) if re.fullmatch(_BASE64 + "*+", base64) else None


def without_data_uris(text: str) -> str:
    if ";" not in text or ";base64," not in text:
        return text
    return re.sub(f"{_DATA_URI}({_BASE64}++)", lambda uri: marker(uri[1], decoded_size(uri[2])), text)

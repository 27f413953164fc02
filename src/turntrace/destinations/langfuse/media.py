"""Images: Langfuse names a place in its object storage, and is told when the bytes are there."""

import base64
import hashlib
import time
from urllib.parse import quote, urlsplit

import msgspec

from turntrace.destinations.delivery.outcomes import Accepted, Failure, Outcome
from turntrace.destinations.langfuse.api import ApiUploader
from turntrace.model.finished import FinishedSpan, MediaUpload
from turntrace.util.clock import iso_time
from turntrace.util.urls import origin_of


class _Upload(msgspec.Struct, rename="camel"):
    trace_id: str
    observation_id: str
    field: str
    content_type: str
    data: bytes


def encode_media(span: FinishedSpan, media: MediaUpload) -> bytes:
    upload = _Upload(
        f"{span.trace_id:032x}", f"{span.span_id:016x}", media.field, media.mime_type, media.data
    )
    return msgspec.json.encode(upload) + b"\n"


class MediaUploader(ApiUploader):
    signal, noun = "media", "images"
    joinable = False

    def send(self, data: bytes, count: int) -> Outcome:
        upload = msgspec.json.decode(data, type=_Upload)
        checksum = base64.b64encode(hashlib.sha256(upload.data).digest()).decode()
        description = {
            "traceId": upload.trace_id,
            "observationId": upload.observation_id,
            "field": upload.field,
            "contentType": upload.content_type,
            "contentLength": len(upload.data),
            "sha256Hash": checksum,
        }
        response = self.call("POST", "/media", description)
        if response.status in (404, 405):
            return Failure("this Langfuse server takes no media", "batch")
        if failure := self.failure(response):
            return failure
        place = response.json()
        if not isinstance(place.get("mediaId"), str):
            return Failure("Langfuse named no place for an image", "unknown", tries=1)
        if not place.get("uploadUrl"):  # It has these bytes already.
            return Accepted()

        url, headers = str(place["uploadUrl"]), {"Content-Type": upload.content_type}
        if not (urlsplit(url).hostname or "").endswith("storage.googleapis.com"):
            headers |= {"x-amz-checksum-sha256": checksum, "x-ms-blob-type": "BlockBlob"}
        status = self.client.request("PUT", url, upload.data, headers, authorized=False).status
        result = {"uploadedAt": iso_time(time.time_ns()), "uploadHttpStatus": status}
        response = self.call("PATCH", f"/media/{quote(place['mediaId'], safe='')}", result)
        if not 200 <= status < 300:
            reason = f"Langfuse's media storage at {origin_of(url)} answered {status}"
            return Failure(reason, "size" if status == 413 else "unknown", tries=3)
        return self.failure(response) or Accepted()

"""A stand-in for the Langfuse server, which holds a client to its routes, headers and limits."""

import base64
import hashlib
import re
from urllib.parse import parse_qsl

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from . import observations
from .receiving import Backend
from .spans import spans_of

_SCORE_TYPES = {"NUMERIC": (int, float), "BOOLEAN": (int, float), "CATEGORICAL": str, "TEXT": str}
_MEDIA_FIELDS = {"traceId", "field", "contentType", "contentLength", "sha256Hash"}


class Refusal(Exception):
    """A status and a message."""


def require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


class Langfuse(Backend):
    """`violations` lists what a real server would refuse or mishandle, and the fixture fails on any.

    `version` below 4.59 takes scores in bulk only through `/ingestion`. `write_mode` is `events_only`,
    `dual` or `legacy`, which decides the routes for reading and whether `/ingestion` takes traces.
    Like Langfuse 4.16, it keeps a span as often as it is sent.
    """

    def __init__(self, version="4.59.0", write_mode="events_only", **options):
        self.version, self.write_mode = version, write_mode
        self.public_key, self.secret_key = "pk-lf-stand-in", "-".join(("sk", "lf", "stand", "in", "0" * 12))
        self.violations = []
        self.ingested = []  # The trace events that `/ingestion` took.
        self.media = {}  # By id: the announcement, with `bytes` once uploaded and `report` once confirmed.
        self.worker_paused = False  # Spans are accepted, and cannot be read.
        self.reads_limited = False  # The free plan's 30 requests a minute are spent.
        self.quota_spent = False
        self.traces_path = "/api/public/otel/v1/traces"
        self._scores = {}
        super().__init__(**options)

    @property
    def env(self):
        return {
            "LANGFUSE_BASE_URL": self.url,
            "LANGFUSE_PUBLIC_KEY": self.public_key,
            "LANGFUSE_SECRET_KEY": self.secret_key,
        }

    @property
    def scores(self):
        return list(self._scores.values())

    @property
    def observations(self):
        """The spans as Langfuse would read them."""
        return [] if self.worker_paused else [observations.observation(span) for span in self.spans]

    def respond(self, request):
        routes = {
            "POST /otel/v1/traces": self._traces,
            "POST /otel/v1/metrics": lambda request: (200, {}),
            "POST /scores": self._post_scores,
            "POST /ingestion": self._ingest,
            "POST /media": self._announce_media,
            "PATCH /media/(.+)": self._confirm_media,
            "GET /projects": lambda request: (200, {"data": [observations.PROJECT]}),
            "GET /v2/observations": self._read_observations,
            "GET /v3/scores": self._read_scores,
            "GET /traces(?:/(.+))?": self._read_traces,
        }
        path = "/api/public/otel/v1/traces" if request.path == self.traces_path else request.path
        line = f"{request.method} {path}"
        if line == "GET /api/public/health":
            return 200, {"status": "OK", "version": self.version}
        try:
            if line.startswith("PUT /uploads/"):
                return self._upload_media(request, line.rpartition("/")[2])
            for pattern, route in routes.items():
                if match := re.fullmatch(pattern.replace(" ", " /api/public"), line):
                    pair = base64.b64encode(f"{self.public_key}:{self.secret_key}".encode()).decode()
                    if request.headers.get("authorization") != f"Basic {pair}":
                        return 401, {"message": "Invalid credentials."}
                    if self.quota_spent and request.method == "POST":
                        return 403, {"message": "Ingestion suspended: Usage threshold exceeded."}
                    if self.reads_limited and re.match("POST /scores|GET /(v|traces)", pattern):
                        return 429, {"message": "Rate limit exceeded"}
                    require(len(request.raw) <= 5_000_000, "over 5 MB", 413)
                    return route(request, *match.groups())
            raise Refusal(404, "no such route")
        except (Refusal, DecodeError, ValueError) as error:
            status, message = error.args if isinstance(error, Refusal) else (400, repr(error))
            self.violations.append(f"{line}: {message}")
            return status, {"message": message}

    def _traces(self, request):
        headers = request.headers
        require(headers.get("content-type") == "application/x-protobuf", "wrong content type")
        require(headers.get("content-encoding") in (None, "gzip"), "only gzip is decompressed")
        spans = spans_of(ExportTraceServiceRequest.FromString(request.body))
        # Langfuse's own SDK, which some tests run beside us, is let off what is asked of other clients.
        if not any(span.scope.startswith("langfuse") for span in spans):
            require(headers.get("x-langfuse-ingestion-version") == "4", "the ingestion version is not 4")
            require("x-langfuse-sdk-name" not in headers, "claims to be a Langfuse SDK")
        for span in spans:
            require(len(span.trace_id) == 32 and len(span.span_id) == 16, "a span has a bad id")
            require(len(span.parent_id) in (0, 16), "a span has a bad parent id")
        for span in spans:
            if span.scope == "turntrace":
                self.violations += [f"{span.name}: {each}" for each in observations.mishandled(span)]
        self._spans += spans
        return 200, {}

    def _post_scores(self, request):
        body = request.json
        if isinstance(body, dict):
            self._keep_score(body, "")
            return 200, {"id": body.get("id")}
        if tuple(map(int, self.version.split(".")[:2])) < (4, 59):
            return 400, {"message": "Invalid request data", "error": ["expected object, received array"]}
        require(len(request.body) <= 1_000_000, "over 1 MB", 413)
        for score in body:
            require("timestamp" in score, "a score has no timestamp")
            self._keep_score(score, score["timestamp"])
        return 202, {"accepted": len(body)}

    def _keep_score(self, score, timestamp):
        targets = [key for key in ("traceId", "sessionId", "datasetRunId") if score.get(key)]
        require(score.get("name") and len(targets) == 1, "a score needs a name and exactly one target")
        require(score.get("traceId") or not score.get("observationId"), "an observation needs its trace")
        kind, value = score.get("dataType"), score.get("value")
        fits = isinstance(value, _SCORE_TYPES.get(kind, (int, float, str))) and not isinstance(value, bool)
        require(fits and (kind != "BOOLEAN" or value in (0, 1)), "a score's value does not fit its type")
        key = (score.get("id") or len(self._scores), score["name"], timestamp[:10])
        self._scores[key] = score | {"timestamp": timestamp}

    def _ingest(self, request):
        require(len(request.body) <= 4_500_000, "over 4.5 MB", 413)
        successes, errors = [], []
        for event in request.json.get("batch", ()):
            require({"id", "type", "timestamp", "body"} <= event.keys(), "an event lacks a field")
            if event["type"] == "score-create":
                self._keep_score(event["body"], event["timestamp"])
            elif self.write_mode == "events_only":
                errors.append({"id": event["id"], "status": 400, "message": "Refused in events_only mode"})
                continue
            else:
                self.ingested.append(event)
            successes.append({"id": event["id"], "status": 201})
        return 207, {"successes": successes, "errors": errors}

    def _announce_media(self, request):
        body = request.json
        require(body.keys() >= _MEDIA_FIELDS, "the media lacks a field")
        require(body["field"] in ("input", "output", "metadata"), "no such field")
        require(len(body["sha256Hash"]) == 44, "the hash is not base64 of SHA-256")
        media_id = body["sha256Hash"].replace("+", "-").replace("/", "_")[:22]
        stored = "report" in self.media.setdefault(media_id, body)
        return 201, {"mediaId": media_id, "uploadUrl": None if stored else f"{self.url}/uploads/{media_id}"}

    def _upload_media(self, request, media_id):
        require(media_id in self.media, "the media was not announced", 403)
        media, headers = self.media[media_id], request.headers
        digest = base64.b64encode(hashlib.sha256(request.raw).digest()).decode()
        require("authorization" not in headers, "credentials were sent to the storage")
        require(digest == media["sha256Hash"] == headers.get("x-amz-checksum-sha256"), "wrong checksum")
        require(headers.get("content-type") == media["contentType"], "wrong content type", 403)
        require(len(request.raw) == media["contentLength"], "wrong length", 403)
        media["bytes"] = request.raw
        return 200, b""

    def _confirm_media(self, request, media_id):
        require(media_id in self.media, "no such media", 404)
        require({"uploadedAt", "uploadHttpStatus"} <= request.json.keys(), "the report lacks a field")
        if request.json["uploadHttpStatus"] in (200, 201):
            self.media[media_id]["report"] = request.json
        return 200, {}

    def _read_observations(self, request):
        if int(self.version.partition(".")[0]) < 4:
            return 404, {"message": "Not found"}
        query = dict(parse_qsl(request.query))
        rows = [] if self.write_mode == "legacy" else observations.matching(self.observations[::-1], query)
        if "trace_context" not in query.get("fields", ""):
            rows = [row | {"traceName": None} for row in rows]
        return _page(rows, query)

    def _read_scores(self, request):
        query = dict(parse_qsl(request.query))
        return _page(observations.matching(self.scores, query), query)

    def _read_traces(self, request, trace_id):
        if self.write_mode == "events_only":
            return 404, {"message": "This route is not available in events_only mode."}
        traces = observations.traces(self.observations, self.scores)
        if trace_id is not None:
            found = [trace for trace in traces if trace["id"] == trace_id]
            return (200, found[0]) if found else (404, {"message": "Trace not found"})
        query = dict(parse_qsl(request.query))
        page, limit = int(query.get("page", 1)), int(query.get("limit", 50))
        rows = [
            trace | {key: [each["id"] for each in trace[key]] for key in ("observations", "scores")}
            for trace in observations.matching(traces[::-1], query)
        ]
        meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        return 200, {"data": rows[(page - 1) * limit : page * limit], "meta": meta}


def _page(rows, query):
    start, limit = int(query.get("cursor", 0)), int(query.get("limit", 50))
    require(limit <= 1000, "the limit is over 1000")
    meta = {"limit": limit} | ({"cursor": str(start + limit)} if start + limit < len(rows) else {})
    return 200, {"data": rows[start : start + limit], "meta": meta}

"""Checks a Langfuse URL and its keys, and tells the ways in which they can be wrong apart."""

from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from turntrace.destinations.delivery.client import RequestFailed, Response, request
from turntrace.destinations.delivery.outcomes import failure_of
from turntrace.settings.endpoints import LANGFUSE_CLOUD
from turntrace.settings.model import DestinationSettings

REGIONS = {
    "eu": LANGFUSE_CLOUD,
    "us": "https://us.cloud.langfuse.com",
    "jp": "https://jp.cloud.langfuse.com",
    "hipaa": "https://hipaa.cloud.langfuse.com",
}


class Fault(Exception):
    """The kind of fault, then what happened and what to do."""


class Project(NamedTuple):
    id: str
    name: str


def unreachable(failure: RequestFailed, url_setting: str) -> Fault:
    reason = str(failure)
    if "certificate" in reason:
        return Fault(
            f"TLS fault: {reason}; if its authority is your own, name that file in REQUESTS_CA_BUNDLE"
        )
    if any(word in reason for word in ("SSL", "TLS", "WRONG_VERSION", "RECORD_LAYER", "UNEXPECTED_EOF")):
        return Fault(f"TLS fault: {reason}; check whether {url_setting} should start with http://")
    if "in time" in reason:
        return Fault(f"no answer: {reason}; check {url_setting} and any firewall")
    return Fault(f"wrong host: {reason}; check {url_setting}")


def get(destination: DestinationSettings, route: str, deadline: float) -> Response:
    assert destination.traces is not None
    endpoint = replace(destination.traces, timeout=max(0.1, deadline - monotonic()))
    try:
        return request(endpoint, "GET", f"{destination.base_url}/api/public{route}")
    except RequestFailed as failure:
        raise unreachable(failure, endpoint.url_setting) from None


def project_of(destination: DestinationSettings, deadline: float) -> Project:
    """The project that the keys belong to. Raises `Fault`."""
    endpoint, base = destination.traces, destination.base_url
    assert endpoint is not None
    answer = get(destination, "/projects", deadline)
    if project := _project_in(answer):
        return project
    if answer.status in (401, 403) and "version" in get(destination, "/health", deadline).json():
        keys = endpoint.credentials_setting
        if answer.status == 403:
            raise Fault(f"wrong key: {keys} must be a project's keys, not an organisation's (403)")
        region = _home_region(destination, deadline)
        if region not in (None, base):
            raise Fault(f"wrong region: the keys belong to {region}, so set {endpoint.url_setting} to that")
        unsure = region is None and base in REGIONS.values()
        hint = f"; if they are right, {endpoint.url_setting} names the wrong region" if unsure else ""
        raise Fault(f"wrong key: {base} refused {keys} (401){hint}")
    if answer.status in (408, 429) or answer.status >= 500:
        failure = failure_of(answer, endpoint)
        raise Fault(f"server fault: {failure.reason if failure else answer.status}; try again later")
    raise Fault(
        f"wrong host: {base} answered {answer.status}, but not as Langfuse does; check {endpoint.url_setting}"
    )


def _home_region(destination: DestinationSettings, deadline: float) -> str | None:
    """The region of Langfuse Cloud that knows the public key. The secret key plays no part.

    Langfuse means that key for web pages. Alone, it gets 403 where it is known and 401 elsewhere.
    """
    named, key, endpoint = destination.base_url, destination.public_key or "", destination.traces
    # Whoever chose their own server or the HIPAA region has chosen not to deal with the others.
    if named not in REGIONS.values() or named == REGIONS["hipaa"] or not key.startswith("pk-lf-"):
        return None
    assert endpoint is not None
    public = replace(endpoint, headers={"authorization": f"Bearer {key}"})
    for base in dict.fromkeys((named, *REGIONS.values())):
        with suppress(Fault):
            answer = get(replace(destination, base_url=base, traces=public), "/projects", deadline)
            if answer.status in (200, 403) and answer.json():  # A firewall's 403 is not JSON.
                return base
    return None


def _project_in(answer: Response) -> Project | None:
    match answer.status, answer.json():
        case 200, {"data": [{"id": str(project_id), "name": str(name)}, *_]}:
            return Project(project_id, name)
    return None

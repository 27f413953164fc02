"""Checks a Langfuse URL and its keys, and tells the ways in which they can be wrong apart."""

from contextlib import closing, suppress
from time import sleep
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from turntrace.checks.trial import CheckFailed, Trial, unreachable
from turntrace.destinations.delivery.client import Client, RequestFailed, Response
from turntrace.destinations.delivery.outcomes import failure_of, retry_after
from turntrace.destinations.delivery.spool import folders_of
from turntrace.destinations.langfuse.spans import Route, RoutedSpanUploader
from turntrace.settings.endpoints import LANGFUSE_CLOUD
from turntrace.settings.model import DestinationSettings
from turntrace.util import clock
from turntrace.util.printable import safe

REGIONS = {
    "eu": LANGFUSE_CLOUD,
    "us": "https://us.cloud.langfuse.com",
    "jp": "https://jp.cloud.langfuse.com",
    "hipaa": "https://hipaa.cloud.langfuse.com",
}


class Project(NamedTuple):
    id: str
    name: str


def check(trial: Trial) -> str:
    """Check the keys, send the trace, and read it back."""
    to, base = trial.destination, trial.destination.base_url or ""
    assert to.traces is not None
    project = project_of(to, trial.deadline)
    route = Route(base, folders_of(to, trial.settings.directory)["spans"])
    trial.upload(RoutedSpanUploader(to.traces, base, route, lambda *_: None))
    link = f"{base}/project/{quote(project.id, safe='')}/traces/{trial.trace_id}"
    if not _appears(trial, route.is_cloud, link):
        raise CheckFailed(f"accepted, but not readable in time; its worker may be down or behind\n{link}")
    return f"sent to project {safe(project.name)} and read back\n{link}"


def _appears(trial: Trial, is_cloud: bool, link: str) -> bool:
    # Only the second finds it before version 4 and in legacy write mode, where the first may just be empty.
    routes = [f"/v2/observations?traceId={trial.trace_id}&limit=1", f"/traces/{trial.trace_id}"]
    pause = 0.25
    while True:
        limited, wait = False, pause
        for route in routes[: 1 if is_cloud else 2]:
            answer = get(trial.destination, route, trial.deadline)
            found = answer.json()
            if answer.status == 200 and (found.get("data") or found.get("id") == trial.trace_id):
                return True
            if limited := answer.status == 429:
                wait = max(pause, retry_after(answer))
                break
        if clock.now() + wait >= trial.deadline:
            if limited:
                raise CheckFailed(
                    f"rate limited: the trace was accepted, but Langfuse allows no read for {wait:.0f} s "
                    f"(429); try again then, or with a longer --timeout\n{link}"
                )
            return False
        sleep(wait)
        pause = min(2 * pause, 3.0)  # Langfuse Cloud's free plan allows 30 such requests a minute.


def get(destination: DestinationSettings, route: str, deadline: float) -> Response:
    assert destination.traces is not None
    endpoint = replace(destination.traces, timeout=max(0.1, deadline - clock.now()))
    try:
        with closing(Client(endpoint, max_answer_bytes=256 << 20)) as client:
            return client.request("GET", f"{destination.base_url}/api/public{route}")
    except RequestFailed as failure:
        raise unreachable(failure, endpoint.url_setting) from None


def project_of(destination: DestinationSettings, deadline: float) -> Project:
    """Return the project that the keys belong to, or raise `CheckFailed`."""
    endpoint, base = destination.traces, destination.base_url
    assert endpoint is not None
    answer = get(destination, "/projects", deadline)
    match answer.status, answer.json():
        case 200, {"data": [{"id": str(project_id), "name": str(name)}, *_]}:
            return Project(project_id, name)
    if answer.status in (401, 403) and "version" in get(destination, "/health", deadline).json():
        keys = endpoint.credentials_setting
        if answer.status == 403:
            raise CheckFailed(f"wrong key: {keys} must be a project's keys, not an organisation's (403)")
        region = _home_region(destination, deadline)
        if region not in (None, base):
            raise CheckFailed(
                f"wrong region: the keys belong to {region}, so set {endpoint.url_setting} to that"
            )
        unsure = region is None and base in REGIONS.values()
        hint = f"; if they are right, {endpoint.url_setting} names the wrong region" if unsure else ""
        raise CheckFailed(f"wrong key: {base} refused {keys} (401){hint}")
    if answer.status == 429:
        raise CheckFailed(
            f"rate limited: {base} answered 429; try again in {retry_after(answer) or 60:.0f} s"
        )
    if answer.status == 408 or answer.status >= 500:
        failure = failure_of(answer, endpoint)
        raise CheckFailed(f"server fault: {failure.reason if failure else answer.status}; try again later")
    raise CheckFailed(
        f"wrong host: {base} answered {answer.status}, but not as Langfuse does; check {endpoint.url_setting}"
    )


def _home_region(destination: DestinationSettings, deadline: float) -> str | None:
    """Find the region of Langfuse Cloud that knows the public key. The secret key is not sent.

    Langfuse means that key for web pages. Alone, it gets 403 where it is known and 401 elsewhere.
    """
    named, key, endpoint = destination.base_url, destination.public_key or "", destination.traces
    # Whoever chose their own server or the HIPAA region has chosen not to deal with the others.
    if named not in REGIONS.values() or named == REGIONS["hipaa"] or not key.startswith("pk-lf-"):
        return None
    assert endpoint is not None
    public = replace(endpoint, headers={"authorization": f"Bearer {key}"})
    for base in dict.fromkeys((named, *REGIONS.values())):
        with suppress(CheckFailed):
            answer = get(replace(destination, base_url=base, traces=public), "/projects", deadline)
            if answer.status in (200, 403) and answer.json():  # A firewall's 403 is not JSON.
                return base
    return None

"""Temporal: the context travels in headers, from a client through workflows to activities, which are jobs."""

from turntrace.adapter import Adapter, Call, before
from turntrace.process.handover import pack
from turntrace.process.jobs.temporal import activities, headers, sandbox, workflows


def _send_from_client(call: Call) -> None:
    headers.attach(call.arg("input"), pack())


def _update_with_start(call: Call) -> None:
    both, header = call.arg("input"), pack()
    headers.attach(both.start_workflow_input, header)
    headers.attach(both.update_workflow_input, header)


def _of_client(method: str) -> tuple[str, ...]:
    return tuple(f"temporalio.{home}:_ClientImpl.{method}" for home in ("client", "client._impl"))


# These are the ends of the interceptor chains, so the app's own interceptors stay as they are.
ADAPTER = Adapter(
    requires=["temporalio>=1.14"],
    patches=[
        *(
            before(_of_client(method), _send_from_client, optional=method == "start_activity")
            for method in ("start_workflow", "signal_workflow", "start_workflow_update", "start_activity")
        ),
        before(_of_client("start_update_with_start_workflow"), _update_with_start),
        *activities.PATCHES,
        *workflows.PATCHES,
        *sandbox.PATCHES,
    ],
)

"""Celery, arq and Dramatiq, each with its own worker program and a real Redis."""

import signal
from contextlib import contextmanager

import pytest

from tests.process.programs import lineage, program, under_tool
from tests.support import outline

WORK = """
import turntrace

def call_models(*models):
    for name in models:
        if name == "fail":
            raise ValueError("no")
        ask(name)
"""
# Each has `send(*models)`, which waits until the job named `work` is done.
QUEUES = {
    "celery": (
        "celery -A tasks worker -c 1 --without-mingle -n w@localhost",
        """
        import celery
        app = celery.Celery("tasks", broker=os.environ["REDIS"], backend=os.environ["REDIS"])
        work = app.task(name="work")(call_models)

        def send(*models):
            work.delay(*models).get(120, propagate=False)
        """,
    ),
    "arq": (
        "arq tasks.Settings",
        """
        import arq, json
        from arq.connections import RedisSettings

        async def work(ctx, *models):
            await asyncio.to_thread(call_models, *models)

        class Settings:
            functions, poll_delay = [work], 0.02
            redis_settings = RedisSettings.from_dsn(os.environ["REDIS"])

        async def enqueue(models):
            pool = await arq.create_pool(Settings.redis_settings)
            job = await pool.enqueue_job("work", *models)
            while await job.result_info() is None:
                await asyncio.sleep(0.02)
            await pool.aclose()

        def send(*models):
            asyncio.run(enqueue(models))
        """,
    ),
    "dramatiq": (
        "dramatiq tasks -p 1 -t 1",
        """
        import dramatiq
        from dramatiq.brokers.redis import RedisBroker
        from dramatiq.middleware import AsyncIO, Retries
        # Not the default middleware, which before Dramatiq 2 serves metrics on every interface.
        broker = RedisBroker(url=os.environ["REDIS"], middleware=[Retries(), AsyncIO()])
        dramatiq.set_broker(broker)

        @dramatiq.actor(max_retries=0)
        async def work(*models):
            call_models(*models)

        def send(*models):
            work.send_with_options(args=models, delay=1)
            broker.join("default", interval=20)
        """,
    ),
}
SENDS = """
from tasks import *
with turntrace.context(tenant="acme", metadata={"plan": "pro"}), in_tool():
    send("under-tool")
with turntrace.context(user_id="ann", privacy="metadata-only"):
    send("private-1", "private-2")
with turntrace.context(enabled=False):
    send("off")
send("alone")
send("first", "second", "fail")
"""


@pytest.fixture(params=QUEUES)
def worker(request, launch, model, otlp, redis):
    command, tasks = QUEUES[request.param]
    (launch.cwd / "tasks.py").write_text(program(WORK, tasks))
    launch.env |= {"REDIS": redis, "TURNTRACE_PRIVACY": "full-debug", "TURNTRACE_FLUSH_INTERVAL": "600"}

    @contextmanager
    def running(**options):
        process = launch.start(["-m", *command.split()], model, otlp, **options)
        try:
            yield
        finally:
            process.send_signal(signal.SIGTERM)
        launch.finish(process)

    return running


def assert_context_held(otlp):
    call = otlp.one("chat under-tool")
    assert lineage(call) == under_tool("under-tool")
    assert (call["user.id"], call["turntrace.tenant"], call.metadata) == ("u", "acme", {"plan": "pro"})
    assert otlp.one("chat private-2")["user.id"] == "ann"
    assert "gen_ai.input.messages" not in otlp.one("chat private-2")
    assert "chat off" not in [span.name for span in otlp.spans]
    alone = otlp.one("chat alone")
    assert "gen_ai.input.messages" in alone
    assert not (alone.parent_id or alone.get("user.id") or alone.get("turntrace.tenant"))


def test_a_job_is_one_trace_and_has_its_sender_s_context(worker, launch, model, otlp):
    with worker():
        launch(SENDS, model, otlp)
    assert_context_held(otlp)
    private, failed = otlp.one("chat private-1").parent, otlp.one("chat first").parent
    assert outline(private) == ["invoke_workflow work", "  chat private-1", "  chat private-2"]
    assert outline(failed) == ["invoke_workflow work", "  chat first", "  chat second"]
    assert (private.outcome, private["user.id"], failed["error.type"]) == ("ok", "ann", "ValueError")
    assert "Hi" not in str(private.attributes)


def test_context_holds_with_the_grouping_off(worker, launch, model, otlp):
    with worker(env={"TURNTRACE_DISABLE": "jobs"}):
        launch(SENDS, model, otlp)
    assert_context_held(otlp)
    assert not [span for span in otlp.spans if span.name.startswith("invoke_workflow")]


def test_an_untraced_worker_runs_a_traced_sender_s_jobs(worker, launch, model, otlp):
    with worker(how="untraced"):
        launch(SENDS, model, otlp)
    assert len(model.requests) == 7
    assert [span.name for span in otlp.spans] == ["invoke_agent u", "execute_tool t"]

"""What the launched process does. Each scenario returns the app's output."""

import asyncio
import gc
import importlib
import importlib.util
import os
from dataclasses import replace

import turntrace
from examples.scripted_model import Reply

from . import markers
from .stage import ANSWER, PROMPT, answer, delegate, hand_off, refuse, structured, use

FIRST_TOKEN_DELAY = 0.15
INVENTED = "zqinvented_for_alice"
WEATHER = {"city": "Oslo", "degrees": 21}
WITHOUT_TOOLS = ("failed_model", "structured_output", "validation_retry")
# Each scenario's function, and the features that it needs.
SCENARIOS = {}
# These are timed by a race, so their requests may differ from launch to launch.
RACING = ("stream_dropped", "stream_closed")
# These change the settings or the patches, so they have a launch of their own.
RECONFIGURING = (*markers.ROUNDS, "restarted", "target_moved")


def scenario(*needs):
    def register(function):
        SCENARIOS[function.__name__] = (function, needs)
        return function

    return register


def lookup(city: str) -> str:
    """Look up the weather.

    Args:
        city: Where.
    """
    return f"Sunny in {city}."


def forecast(city: str) -> str:
    """Look up tomorrow's weather.

    Args:
        city: Where.
    """
    return f"Rain in {city}."


def broken(city: str) -> str:
    """Ask a station that is down.

    Args:
        city: Where.
    """
    raise ConnectionError("The station is down.")


def weather_agent(stage, **fields):
    return stage.agent(use("lookup"), answer(), tools=[lookup], **fields)


async def entry_point(stage):
    return await stage.call(stage.name, weather_agent(stage), PROMPT)


@scenario()
async def labelled(stage):
    with turntrace.context(session_id="session-1", user_id="ada", tags=["a", "b"], metadata={"plan": "pro"}):
        return await stage.run(weather_agent(stage, session="the-sdks-own"))


@scenario("streaming")
async def streamed(stage):
    late = {"delay": FIRST_TOKEN_DELAY}
    agent = stage.agent(use("lookup", **late), answer(**late), tools=[lookup])
    return [type(event).__name__ async for event in stage.stream(agent)]


@scenario("streaming", "stream_across_tasks")
async def stream_across_tasks(stage):
    events = stage.stream(weather_agent(stage))

    async def first():
        return [type(await anext(events)).__name__]

    async def rest():
        return [type(event).__name__ async for event in events]

    return await asyncio.create_task(first()) + await asyncio.create_task(rest())


async def _half_read(stage, agent):
    """A stream that has given an event since the model was first asked."""
    events = stage.stream(agent)
    while not stage.requests:
        await anext(events)
    return events


@scenario("streaming")
async def stream_dropped(stage):
    await _half_read(stage, weather_agent(stage))
    gc.collect()
    return await stage.run(weather_agent(stage))


@scenario("streaming", "stream_closing")
async def stream_closed(stage):
    events = await _half_read(stage, stage.agent(use("lookup"), answer(hang=stage.over), tools=[lookup]))
    await events.aclose()
    await asyncio.sleep(0.2)  # Some SDKs wind a run down in the background.


@scenario("parallel_tools")
async def parallel_tools(stage):
    return await stage.run(stage.agent(use("lookup", "forecast"), answer(), tools=[lookup, forecast]))


@scenario()
async def model_in_tool(stage):
    inner = stage.agent(lambda app, request: Reply("Sunny."), name="tool")
    http = importlib.import_module("httpx" if importlib.util.find_spec("httpx") else "httpx2")

    def lookup(city: str) -> str:
        """Ask another model.

        Args:
            city: Where.
        """
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": inner.instructions}]}
        reply = http.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body, timeout=60)
        return reply.json()["choices"][0]["message"]["content"]

    return await stage.run(stage.agent(use("lookup"), answer(), tools=[lookup]))


@scenario()
async def many_users(stage):
    async def serve(user, agent):
        with turntrace.context(session_id=f"session-of-{user}", user_id=user):
            return await stage.run(agent)

    answers = await asyncio.gather(*(serve(user, weather_agent(stage)) for user in ("u0", "u1", "u2")))
    return [*answers, await stage.run(stage.agent(answer()))]


@scenario("sessions")
async def sdk_session(stage):
    ids = {"session": "chat-7", "user": "grace"}
    return [await stage.run(weather_agent(stage, **ids)), await stage.run(stage.agent(answer(), **ids))]


@scenario()
async def failed_tool(stage):
    return await stage.run(stage.agent(use("broken"), use("lookup"), answer(), tools=[broken, lookup]))


@scenario()
async def looping(stage):
    percents = iter(range(100))

    def progress(city: str) -> str:
        """Ask how far a download is.

        Args:
            city: Where.
        """
        return f"{next(percents)}%"

    moves = [use("progress")] * 4 + [use("lookup")] * 4
    return await stage.run(stage.agent(*moves, answer(), tools=[progress, lookup]))


@scenario()
async def invented_tool(stage):
    def invent(app, request):
        call = replace(app.tool_call(request, "lookup", {"city": "Oslo"}), name=INVENTED)
        return app.tool_reply(request, [call])

    try:
        return await stage.run(stage.agent(use("lookup"), invent, answer(), tools=[lookup]))
    except Exception as error:
        return type(error).__name__


@scenario()
async def failed_model(stage):
    try:
        return await stage.run(stage.agent(refuse("No such thing.")))
    except Exception as error:
        return type(error).__name__


@scenario("subagents")
async def subagent(stage):
    helper = weather_agent(stage, name="helper")
    moves = delegate(helper, "Find the weather."), use("forecast"), answer()
    agent = stage.agent(*moves, tools=[forecast], helper=helper, session="chat-8")
    with turntrace.context(user_id="ada"):
        return await stage.run(agent)


@scenario("handoff")
async def handoff(stage):
    successor = weather_agent(stage, name="specialist")
    return await stage.run(stage.agent(hand_off(successor), successor=successor))


@scenario("approval")
async def approval(stage):
    return await stage.call("approve", weather_agent(stage, session="chat-9"), PROMPT)


async def _cancelled(stage, agent, stuck):
    try:
        return await stage.app.cancel(agent, PROMPT, stage.until(stuck))
    except (TimeoutError, asyncio.CancelledError) as error:
        return type(error).__name__


@scenario("cancellation")
async def cancelled_in_model(stage):
    return await _cancelled(stage, stage.agent(answer(hang=stage.over)), lambda: stage.requests)


@scenario("cancellation")
async def cancelled_in_tool(stage):
    entered = []

    async def lookup(city: str) -> str:
        """Wait for the weather to change.

        Args:
            city: Where.
        """
        entered.append(city)
        await stage.until(stage.over.is_set)
        return "Too late."

    return await _cancelled(stage, stage.agent(use("lookup"), answer(), tools=[lookup]), lambda: entered)


@scenario("structured_output")
async def structured_output(stage):
    return await stage.call("structured", stage.agent(structured(WEATHER)), PROMPT)


@scenario("structured_output", "validation_retry")
async def validation_retry(stage):
    agent = stage.agent(structured(WEATHER | {"degrees": "warm"}), structured(WEATHER))
    return await stage.call("structured", agent, PROMPT)


@scenario("steps")
async def steps(stage):
    return await stage.call("steps", stage.agent(answer()), PROMPT)


@scenario("off_wire")
async def off_wire(stage):
    return await stage.call("off_wire", stage.agent(answer()), PROMPT, ANSWER)


@scenario("own_hooks")
async def own_hooks(stage):
    return await stage.call("with_own_hooks", weather_agent(stage), PROMPT)


@scenario()
async def default_privacy(stage):
    return await markers.converse(stage)


@scenario()
async def started_twice(stage):
    if turntrace.status().enabled:
        turntrace.instrument()
        turntrace.TurntraceInstrumentor().instrument()
    return await stage.run(weather_agent(stage))


@scenario()
async def app_provider(stage):
    """It comes last in its launch, as a global provider cannot be taken back."""
    from opentelemetry import trace

    provider, exporter = _set_global_provider()
    tracer = trace.get_tracer("the-app")
    with tracer.start_as_current_span("request") as request:
        answers = [await stage.run(weather_agent(stage))]
        tracer.start_span("query").end()
        still_current = trace.get_current_span() is request
    unsampled = trace.SpanContext(0xABC, 0xDEF, is_remote=True, trace_flags=trace.TraceFlags(0))
    with trace.use_span(trace.NonRecordingSpan(unsampled)):
        answers.append(await stage.run(weather_agent(stage)))
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    stage.notes["request"] = f"{request.get_span_context().span_id:016x}"
    return {
        "answers": answers,
        "undisturbed": still_current and trace.get_tracer_provider() is provider,
        "scopes": sorted({span.instrumentation_scope.name for span in spans}),
        "parent_of_query": next(names[span.parent.span_id] for span in spans if span.name == "query"),
    }


def _set_global_provider():
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider, exporter


async def privacy_round(stage):
    turntrace.instrument(**markers.ROUNDS[stage.name].settings)
    return await markers.converse(stage)


SCENARIOS |= dict.fromkeys(markers.ROUNDS, (privacy_round, ()))


@scenario()
async def restarted(stage):
    """Starts in a running loop, after the SDK's import and after the app has set its provider."""
    turntrace.uninstrument()
    _set_global_provider()
    unseen = await stage.run(weather_agent(stage))
    stage.requests.clear()
    turntrace.instrument(privacy="conversations")
    return [unseen, await stage.run(weather_agent(stage))]


@scenario()
async def target_moved(stage):
    """The adapter is pointed at a name that is not there, which is what it meets when an SDK renames one."""
    from msgspec.structs import replace

    from turntrace.settings.adapters import AGENTS

    turntrace.uninstrument()
    module = importlib.import_module(f"turntrace.{AGENTS[os.environ['CONTRACT_ADAPTER']][0]}")
    patches = list(module.ADAPTER.patches)
    index = next(index for index, patch in enumerate(patches) if not patch.optional)
    target = patches[index].target
    moved = f"{target}_before" if isinstance(target, str) else tuple(f"{each}_before" for each in target)
    patches[index] = replace(patches[index], target=moved)
    module.ADAPTER = replace(module.ADAPTER, patches=patches)
    turntrace.instrument()
    return await stage.run(stage.agent(answer()))

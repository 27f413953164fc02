"""How long `turntrace.context` holds: across a generator's steps, and in work that outlives it."""

import asyncio
import contextlib
import contextvars
import itertools
import queue
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import anyio
import pytest

import turntrace
from tests.support.records import inside, values
from turntrace.model.blocks import MAX_INHERITED_BLOCKS
from turntrace.recording.spans import recording
from turntrace.records import CONTEXT, Run


def call(name="m"):
    turntrace.record_usage(name, input_tokens=1)


def users(captured):
    return {span.name.split()[-1]: span.attributes.get("user.id") for span in captured.spans}


def on_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def on_a_pool(function, *args):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *args).result()


def in_a_task(function, *args):
    async def main():
        function(*args)

    asyncio.run(main())


def in_a_copy(function, *args):
    contextvars.copy_context().run(function, *args)


def directly(function, *args):
    function(*args)


@contextlib.contextmanager
def wrapped(**labels):
    with turntrace.context(**labels):
        yield


def stacked(**labels):
    class Manager(contextlib.ExitStack):
        def __enter__(self):
            self.enter_context(turntrace.context(**labels))

    return Manager()


@pytest.mark.parametrize("seed", range(10))
def test_interleaved_generators_keep_their_own_user_wherever_each_step_runs(captured, seed):
    chance = random.Random(seed)
    expected = []

    def record(user):
        expected.append(user)
        chance.choice([directly, on_a_pool, in_a_task])(call)

    def stream(user):
        with chance.choice([turntrace.context, wrapped, stacked])(user_id=user):
            yield
            yield record(user)
            with turntrace.context(user_id=f"{user}-inner"):
                yield
                yield record(f"{user}-inner")
            yield record(user)

    streams = [stream(user) for user in "abc"]
    for _ in range(25):
        chance.choice([directly, on_a_thread, on_a_pool, in_a_copy])(next, chance.choice(streams), None)
        record(None)
    for each in streams:
        each.close()
    record(None)
    assert values(captured.spans, "user.id") == expected
    assert CONTEXT.entries() == () and not CONTEXT._in_generators


def test_a_later_step_hands_its_block_to_a_thread_with_a_copied_context(captured):
    def stream():
        with turntrace.context(user_id="a"):
            yield
            on_a_thread(contextvars.copy_context().run, call, "thread")
            asyncio.run(asyncio.to_thread(call, "to_thread"))

    steps = stream()
    in_a_copy(next, steps)
    in_a_copy(next, steps, None)
    assert users(captured) == {"thread": "a", "to_thread": "a"}


def test_an_async_generator_labels_its_producer_and_not_its_reader(captured):
    async def later(name, gate):
        await gate.wait()
        call(name)

    async def stream(gate):
        async with turntrace.context(user_id="a"):
            yield asyncio.create_task(later("producer", gate))
            yield call("step")

    async def main():
        gate = asyncio.Event()
        steps = stream(gate)
        producer = await anext(steps)
        other = asyncio.create_task(later("other", gate))
        gate.set()
        await asyncio.gather(producer, other)
        call("reader")
        await asyncio.ensure_future(anext(steps))
        await steps.aclose()

    asyncio.run(main())
    assert users(captured) == {"producer": "a", "other": None, "reader": None, "step": "a"}


def test_a_block_in_a_decorated_generator_ends_on_another_thread(captured):
    @turntrace.context(user_id="outer")
    def stream():
        with turntrace.context(user_id="inner"):
            yield
            yield call("inside")
        yield call("after")

    steps = stream()
    for _ in range(3):
        on_a_thread(next, steps)
    assert users(captured) == {"inside": "inner", "after": "outer"}


@pytest.mark.parametrize("lazily", [map, filter, itertools.starmap])
def test_a_decorated_function_s_lazy_iterator_runs_in_its_block(captured, lazily):
    list(turntrace.context(user_id="a")(lambda: lazily(call, ["m"]))())
    call("after")
    assert users(captured) == {"m": "a", "after": None}


@pytest.fixture
def labelled(captured):
    with turntrace.context(user_id="fixture"):
        yield


def test_a_block_in_a_fixture_holds_in_its_test(captured, labelled):
    call()
    assert users(captured) == {"m": "fixture"}


def asyncio_queue(kind=asyncio.Queue):
    items = kind()
    return items.put, lambda: items.get()


def with_timeout():
    put, get = asyncio_queue()
    return put, lambda: asyncio.wait_for(get(), 600)


def one_of_two():
    put, get = asyncio_queue()

    async def first():
        tasks = [asyncio.create_task(each) for each in (get(), asyncio.Queue().get())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        tasks[1].cancel()
        return tasks[0].result()

    return put, first


def anyio_stream():
    send, receive = anyio.create_memory_object_stream()
    return lambda item: send.send(item), lambda: receive.receive()


QUEUES = [asyncio_queue, with_timeout, one_of_two, anyio_stream]
QUEUES += [lambda: asyncio_queue(asyncio.PriorityQueue), lambda: asyncio_queue(asyncio.LifoQueue)]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("make_queue", QUEUES)
@pytest.mark.parametrize("dispatches", [False, True])
def test_a_worker_task_files_nobody_under_its_first_user_and_obeys_each_item(make_queue, dispatches):
    async def main():
        (put, get), workers = make_queue(), []

        async def answer(name, done):
            with inside(Run(name=name, input=f"question of {name}")):
                done.set()

        async def work():
            while True:
                answering = answer(*await get())
                await (asyncio.create_task(answering) if dispatches else answering)

        async def ask(name):
            if not workers:
                workers.append(asyncio.create_task(work()))
            await put((name, done := asyncio.Event()))
            await done.wait()

        with turntrace.context(user_id="a", session_id="of-a"):
            await ask("a")
        await ask("anonymous")
        for name, limits in (("b", {"privacy": "metadata-only"}), ("c", {"enabled": False}), ("d", {})):
            with turntrace.context(user_id=name, **limits):
                await ask(name)

    with turntrace.capture(privacy="conversations") as captured:
        asyncio.run(main())
    kept = [span for span in captured.spans if not span.name.endswith(" c")]
    assert values(kept, "user.id") == ["a", None, None, None]
    assert values(kept, "session.id") == ["of-a", None, None, None]
    assert ["question of" in str(span) for span in kept] == [True, True, False, True]


def with_a_copy(work):
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,))
    thread.start()
    return thread.join


def in_a_pool(work):
    pool = ThreadPoolExecutor(1)
    pool.submit(work)
    return pool.shutdown


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread.join


@pytest.mark.parametrize("start", [with_a_copy, in_a_pool])
def test_a_worker_thread_drops_a_user_whose_block_is_still_open(captured, start):
    turntrace.record_usage("before", input_tokens=1)  # As importing an SDK does, this patches the process.
    items = queue.Queue()

    def work():
        while (name := items.get()) is not None:
            call(name)

    def ask(user, **limits):
        with turntrace.context(user_id=user, **limits):
            items.put(user)

    with turntrace.context(user_id="a"):
        join = start(work)
        items.put("a")
        on_a_thread(ask, "b")
        on_a_thread(lambda: ask("opted-out", enabled=False))
        on_a_thread(ask, "c")
        items.put(None)
        join()
    assert users(captured) == {"before": None, "a": "a", "b": None, "c": None}


def test_an_app_may_give_a_simple_queue_its_own_metaclass(captured):
    class Meta(type): ...

    with turntrace.context(user_id="a"):
        call("first")

        class Mailbox(queue.SimpleQueue, metaclass=Meta): ...

        (items := Mailbox()).put(1)
        assert items.get() == 1


def answer(name):
    if recording("any"):
        with inside(Run(name=name, input=f"question of {name}")):
            pass


def shown(captured):
    """By each run's name, whether its content is there."""
    return {span.name.split()[-1]: "question of" in str(span) for span in captured.spans}


RESTRICTIONS = [{"enabled": False}, {"privacy": "metadata-only"}]
LATER_USERS = [("b", {"user_id": "b"}), ("anonymous", None), ("private", {"privacy": "metadata-only"})]
LATER_USERS += [("opted-out", {"enabled": False}), ("c", {"user_id": "c"})]


def assert_each_user_had_their_own_restrictions(captured, limits):
    first = {} if "enabled" in limits else {"a": False}
    assert shown(captured) == first | {"b": True, "anonymous": True, "private": False, "c": True}
    assert set(values(captured.spans[len(first) :], "user.id")) == {None}


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("make_queue", QUEUES)
@pytest.mark.parametrize("limits", RESTRICTIONS)
def test_a_worker_task_s_first_user_restricts_no_later_one(make_queue, limits):
    async def main():
        (put, get), workers = make_queue(), []

        async def work():
            while True:
                name, done = await get()
                answer(name)
                done.set()

        for name, labels in [("a", {"user_id": "a", **limits}), *LATER_USERS]:
            with turntrace.context(**labels) if labels else contextlib.nullcontext():
                workers = workers or [asyncio.create_task(work())]
                await put((name, done := asyncio.Event()))
                await done.wait()

    with turntrace.capture(privacy="conversations") as captured:
        asyncio.run(main())
    assert_each_user_had_their_own_restrictions(captured, limits)


@pytest.mark.parametrize("limits", RESTRICTIONS)
@pytest.mark.parametrize("start", [in_a_thread, in_a_pool])
def test_a_worker_thread_s_first_user_restricts_no_later_one(limits, start):
    def work():
        for name, done in iter(items.get, None):
            answer(name)
            done.set()

    with turntrace.capture(privacy="conversations") as captured:
        for name, labels in [("a", {"user_id": "a", **limits}), *LATER_USERS]:
            with turntrace.context(**labels) if labels else contextlib.nullcontext():
                if name == "a":
                    items = queue.Queue()
                    join = start(work)
                items.put((name, done := threading.Event()))
                done.wait()
        items.put(None)
        join()
    assert_each_user_had_their_own_restrictions(captured, limits)


@pytest.mark.parametrize("limits", RESTRICTIONS)
@pytest.mark.parametrize("case", ["signal", "borrower", "block is open", "no item of its own"])
def test_a_restriction_outlasts_items_that_may_not_be_others_work(case, limits):
    async def main():
        items = asyncio.Queue()

        async def work():
            for name in ("first", "second"):
                item = await items.get()
                answer(name)
                if case == "borrower":
                    items.put_nowait(item)
                await asyncio.sleep(0)

        def put_as_other():
            if case == "borrower":
                items.get_nowait()
            with contextlib.nullcontext() if case == "signal" else turntrace.context(user_id="b"):
                items.put_nowait("done")

        outside = contextvars.copy_context()
        with turntrace.context(user_id="a", **limits):
            task = asyncio.create_task(work())
            outside.run(put_as_other) if case == "no item of its own" else items.put_nowait("own")
            await asyncio.sleep(0)
            outside.run(put_as_other)
            if case == "block is open":
                await task
        await task

    with turntrace.capture(privacy="conversations") as captured:
        asyncio.run(main())
    assert shown(captured) in ({}, {"second": False}, {"first": False, "second": False})
    assert ("second" in shown(captured)) == ("privacy" in limits or case == "signal")


@pytest.mark.parametrize("limits", RESTRICTIONS)
def test_a_pool_s_callback_obeys_the_block_that_added_it(limits):
    go = threading.Event()
    executor, pool = ThreadPoolExecutor(1), ThreadPool(1)
    with turntrace.capture(privacy="conversations") as captured, executor, pool:
        with turntrace.context(**limits):
            executor.submit(go.wait).add_done_callback(lambda _: answer("future"))
            pool.apply_async(go.wait, callback=lambda _: answer("apply"))
            pool.map_async(int, ["x"], None, None, lambda _: answer("error"))
        go.set()
        executor.submit(int).add_done_callback(lambda _: answer("later"))
        pool.apply(int)
    private = {} if "enabled" in limits else dict.fromkeys(("future", "apply", "error"), False)
    assert shown(captured) == private | {"later": True}


def test_an_item_s_privacy_outlasts_a_permit_from_another_queue():
    async def main():
        items, permits = asyncio.Queue(), asyncio.Queue()

        async def work():
            await items.get()
            answer("before")
            await permits.get()
            answer("after")

        permits.put_nowait("permit")
        worker = asyncio.create_task(work())
        with turntrace.context(privacy="metadata-only"):
            items.put_nowait("item")
        await worker

    with turntrace.capture(privacy="conversations") as captured:
        asyncio.run(main())
    assert shown(captured) == {"before": False, "after": False}


@pytest.mark.parametrize("make_queue", [asyncio_queue, with_timeout, one_of_two])
def test_a_worker_leaves_the_run_that_started_it_for_another_user_s_item(captured, make_queue):
    async def main():
        put, get = make_queue()

        async def work():
            for _ in range(2):
                call(await get())

        with turntrace.context(user_id="a"), inside(Run(name="run")):
            worker = asyncio.create_task(work())
            await put("a")
            with turntrace.context(user_id="b"):
                await put("b")
            await worker

    asyncio.run(main())
    assert users(captured) == {"a": "a", "b": None, "run": "a"}
    assert len(captured.traces) == 2


def test_a_batch_has_the_narrowest_privacy_of_its_items():
    async def main():
        items = asyncio.Queue()

        async def work():
            batch = [await asyncio.wait_for(items.get(), 600) for _ in range(2)]
            with inside(Run(name="batch", input=" ".join(batch))):
                pass

        worker = asyncio.create_task(work())
        with turntrace.context(privacy="metadata-only"):
            await items.put("a secret")
        await items.put("no matter")
        await worker

    with turntrace.capture(privacy="conversations") as captured:
        asyncio.run(main())
    (span,) = captured.spans
    assert "a secret" not in str(span)


def test_tasks_for_a_block_s_own_work_keep_it_whatever_they_queue(captured):
    async def forgotten(permits):
        await permits.get()
        own = asyncio.Queue()
        await asyncio.create_task(own.put("forgotten"))
        call(await own.get())

    async def drain(items):
        call(await items.get())

    async def main():
        permits, items = asyncio.Queue(), asyncio.Queue()
        items.put_nowait("queued-before")
        with turntrace.context(user_id="a"):
            task = asyncio.create_task(forgotten(permits))
            await asyncio.gather(drain(items))
        with turntrace.context(user_id="b", enabled=False):
            permits.put_nowait(None)
            items.put_nowait("reply")
        await task
        await drain(items)

    asyncio.run(main())
    assert users(captured) == {"queued-before": "a", "forgotten": "a", "reply": None}


def test_tasks_that_each_start_the_next_inherit_a_bounded_list(captured):
    async def hop(left):
        with turntrace.context(tags="hop"):
            return await asyncio.create_task(hop(left - 1)) if left else (len(CONTEXT.entries()), call())

    with turntrace.context(user_id="a"):
        depth, _ = asyncio.run(hop(100))
    assert depth <= MAX_INHERITED_BLOCKS + 1
    assert users(captured) == {"m": "a"}


POOL = """
import turntrace
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

call = lambda: turntrace.record_usage("m", input_tokens=1)
with turntrace.capture() as captured:
    with turntrace.context(user_id="a"):
        executor, pool = ThreadPoolExecutor(1), ThreadPool(1)
        executor.submit(call).result()
    executor.submit(call).result()
    pool.apply(call)
pool.close()
print([span.attributes.get("user.id") for span in captured.spans])
"""


def test_a_pool_thread_that_inherits_context_keeps_nothing_between_tasks():
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", POOL]  # An option of Python 3.14.
    assert subprocess.check_output(command, text=True).strip() == "['a', None, None]"

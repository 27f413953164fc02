"""However a process ends, what it finished arrives, and it ends as it would have."""

import signal
import time

import pytest

from tests.process.programs import program
from tests.support import Reply

WAITS = 'with in_tool():\n    ask("done")\n    ask("hung")'
WAITS_IN_A_LOOP = """
async def main():
    with in_tool():
        ask("done")
        body = {"model": "hung", "messages": [{"role": "user", "content": "Hi"}]}
        async with httpx.AsyncClient(timeout=120, verify=False) as client:
            await client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
asyncio.run(main())
"""
# The stages are loaded first, since on a busy machine their imports alone could use up the two seconds.
WARM = "import turntrace; ask('warm'); turntrace.flush()"
EXITS = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))"


def signalled(launch, model, otlp, source, number, **options):
    model.script = lambda request: Reply("Hi", hang=request.model == "hung")
    process = launch.start(source, model, otlp, **options)
    model.wait_for(lambda: any(request.model == "hung" for request in model.requests))
    process.send_signal(number)
    return process


def ends(backend):
    return {
        s.name: (s.outcome, s.get("turntrace.terminated_by")) for s in backend.spans if "warm" not in s.name
    }


@pytest.mark.parametrize(
    ("setup", "body", "number", "status"),
    [
        ("", WAITS, signal.SIGTERM, -signal.SIGTERM),
        (EXITS, WAITS, signal.SIGTERM, 3),
        (EXITS, WAITS_IN_A_LOOP, signal.SIGTERM, 3),
        ("", WAITS, signal.SIGINT, -signal.SIGINT),
        ("", WAITS_IN_A_LOOP, signal.SIGINT, -signal.SIGINT),
    ],
    ids=["default", "exit", "exit-asyncio", "ctrl-c", "ctrl-c-asyncio"],
)
def test_dying_of_a_signal_leaves_open_spans_incomplete(launch, model, otlp, setup, body, number, status):
    launch.finish(signalled(launch, model, otlp, program(WARM, setup, body), number), status)
    cut_short = dict.fromkeys(["invoke_agent u", "execute_tool t", "chat hung"], ("incomplete", "shutdown"))
    assert ends(otlp) == {"chat done": ("ok", None), **cut_short}


def test_sigterm_under_gevent_delivers_too(launch, model, otlp):
    source = "from gevent import monkey; monkey.patch_all()" + program(WARM, WAITS)
    launch.finish(signalled(launch, model, otlp, source, signal.SIGTERM, how="enabled"), -signal.SIGTERM)
    assert ends(otlp)["invoke_agent u"] == ("incomplete", "shutdown")


def test_an_app_that_drains_finishes_its_run_even_if_it_passes_the_signal_down(launch, model, otlp):
    drains = """
        def drain(*signalled):
            if callable(before):
                before(*signalled)
            print("draining", flush=True)
        before = signal.signal(signal.SIGTERM, drain)
    """
    process = signalled(launch, model, otlp, program(drains, WAITS), signal.SIGTERM)
    assert process.stdout.readline() == "draining\n"
    model.release()
    launch.finish(process)
    assert list(ends(otlp).values()) == [("ok", None)] * 4


def test_an_app_that_ends_itself_when_it_found_no_handler_still_does(launch, model, otlp):
    cleans_up = """
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        def clean_up(*signalled):
            if callable(before):
                return before(*signalled)
            signal.signal(signal.SIGTERM, before)
            signal.raise_signal(signal.SIGTERM)
        before = signal.signal(signal.SIGTERM, clean_up)
    """
    process = signalled(launch, model, otlp, program(WARM, cleans_up, WAITS), signal.SIGTERM)
    launch.finish(process, -signal.SIGTERM)
    assert ends(otlp)["invoke_agent u"] == ("incomplete", "shutdown")


def test_a_forked_child_that_is_stuck_in_native_code_can_be_terminated(launch, model, otlp):
    terminates = """
        import multiprocessing, sqlite3
        context = multiprocessing.get_context("fork")
        def stuck(started):
            database = sqlite3.connect(":memory:")
            started.send(True)
            database.execute("with n(i) as (select 1 union all select i from n) select max(i) from n")
        for waits in (True, False, False, False):
            reader, writer = context.Pipe()
            child = context.Process(target=stuck, args=[writer])
            child.start()
            if waits:
                reader.recv(); time.sleep(0.1)
            child.terminate(); child.join(30)
            print(child.exitcode)
            child.kill()
    """
    assert launch(program(WARM, terminates), model, otlp).stdout.split() == ["-15"] * 4


ENDLESS_QUERY = """
    import sqlite3
    database = sqlite3.connect(":memory:")
    database.execute("with n(i) as (select 1 union all select i from n) select max(i) from n")
"""
# Heard on another thread, the signal leaves the main one as it does when it comes just before the wait.
ENDLESS_WAIT = "lock = threading.Lock(); lock.acquire(); lock.acquire()"


@pytest.mark.parametrize("stuck", [ENDLESS_QUERY, ENDLESS_WAIT], ids=["native-code", "lock"])
def test_sigterm_delivers_and_kills_when_the_main_thread_cannot_handle_it(launch, model, otlp, stuck):
    works_meanwhile = """
        import threading
        def work():
            with in_tool():
                ask("done")
                time.sleep(0.2)
                signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
                time.sleep(600)
        threading.Thread(target=work).start()
    """
    launch(program(WARM, works_meanwhile, stuck), model, otlp, status=-signal.SIGTERM, timeout=60)
    assert ends(otlp)["chat done"] == ("ok", None)
    assert ends(otlp)["invoke_agent u"] == ("incomplete", "shutdown")


def test_with_nothing_to_deliver_sigterm_stops_even_code_that_holds_the_interpreter(launch, model, otlp):
    process = launch.start(program("print(flush=True); sum(range(10**15))"), model, otlp)
    process.stdout.readline()
    time.sleep(0.1)
    process.terminate()
    launch.finish(process, -signal.SIGTERM, timeout=60)


def test_the_app_keeps_its_wake_up_file_and_a_handler_that_native_code_set(launch, model, otlp):
    first = "import faulthandler, signal; faulthandler.register(signal.SIGTERM)"
    lives = "signal.raise_signal(signal.SIGTERM)"
    assert "most recent call first" in launch(first + program(WARM, lives), model, otlp).stderr

    takes_it = """
        reading_end, writing_end = os.pipe()
        os.set_blocking(writing_end, False)
        assert signal.set_wakeup_fd(writing_end) == -1
        ask()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        assert signal.set_wakeup_fd(-1) == writing_end
        assert signal.set_wakeup_fd(-1) == -1
    """
    launch(program(WARM, takes_it), model, otlp)


def test_a_signal_that_the_app_has_blocked_waits_for_the_app(launch, model, otlp):
    waits = """
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.pthread_sigmask(signal.SIG_BLOCK, [number])
            os.kill(os.getpid(), number)
            time.sleep(0.1)
            assert number in signal.sigpending()
            signal.sigwait([number])
    """
    launch(program(WARM, waits), model, otlp)


ONE_BY_ONE = "for number in range(3, 256):\n    with suppress(OSError): os.close(number)\nask()"


@pytest.mark.parametrize("closes", ["os.closerange(3, 256)", ONE_BY_ONE], ids=["at-once", "one-by-one"])
def test_a_daemon_that_closes_every_file_gets_no_stray_bytes_in_its_own(launch, model, otlp, closes):
    handles = "from contextlib import suppress; signal.signal(signal.SIGUSR1, lambda *_: None)"
    opens_many = """
        with open("own", "wb") as own:
            copies = [os.dup(own.fileno()) for _ in range(210)]
            signal.raise_signal(signal.SIGUSR1)
        assert os.path.getsize("own") == 0
    """
    launch(program(handles, closes, opens_many), model, otlp)


def test_an_app_that_only_a_second_sigterm_kills_outlives_the_first(launch, model, otlp):
    once = """
        signal.signal(signal.SIGTERM, lambda *_: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.5)
    """
    launch(program(WARM, once), model, otlp)
    assert len(otlp.spans) == 1


@pytest.mark.parametrize(
    "ending", ["os._exit(0)", "sys.exit()", "turntrace.flush(); print('lived on', flush=True)"]
)
def test_sigterm_in_the_middle_of_a_flush_waits_for_it(launch, model, otlp, ending):
    leaves = """
        def signal_meanwhile(record):
            if "last" in record["name"]:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.1)
            return record
        import turntrace; turntrace.instrument(redact=signal_meanwhile, flush_interval=600)
    """
    done = launch(program(leaves, WARM, "ask('last')", ending), model, otlp, status=-signal.SIGTERM)
    assert done.stdout == ""
    assert otlp.named("chat last") or b"chat last" in launch.stored()


def test_a_program_that_replaces_itself_delivers_first(launch, model, otlp):
    restarts = "ask(); os.execlp('true', 'true')"
    launch(program(WARM, restarts), model, otlp, env={"TURNTRACE_FLUSH_INTERVAL": 600})
    assert ends(otlp) == {"chat gpt-4o": ("ok", None)}


def test_a_hard_exit_delivers_when_no_thread_can_be_started(launch, model, otlp):
    leaves = """
        import threading
        def refuse(thread): raise RuntimeError("can't create new thread at interpreter shutdown")
        threading.Thread.start = refuse
        ask(); os._exit(0)
    """
    launch(program(WARM, leaves), model, otlp, env={"TURNTRACE_FLUSH_INTERVAL": 600})
    assert ends(otlp) == {"chat gpt-4o": ("ok", None)}


def test_ctrl_c_that_the_app_survives_is_a_cancellation(launch, model, otlp):
    survives = 'try:\n    with in_tool(): ask("hung")\nexcept KeyboardInterrupt: pass'
    launch.finish(signalled(launch, model, otlp, program(survives), signal.SIGINT))
    assert list(ends(otlp).values()) == [("cancelled", None)] * 3


def test_sigterm_kills_even_if_the_backend_hangs_and_the_spool_has_the_spans(launch, model, otlp):
    hangs_later = WARM + "; print(flush=True); input()"
    process = launch.start(
        program(hangs_later, "ask('last'); os.kill(os.getpid(), 15); time.sleep(600)"), model, otlp
    )
    process.stdout.readline()
    otlp.fail(hang=True, times=None)
    launch.finish(process, -signal.SIGTERM, input="\n")
    assert b"chat last" in launch.stored()


@pytest.mark.parametrize(("ending", "status"), [("raise ValueError", 1), ("os._exit(4)", 4)])
def test_a_crash_or_a_hard_exit_delivers(launch, model, otlp, ending, status):
    launch(program(WARM, f"with in_tool():\n    ask()\n    {ending}"), model, otlp, status=status)
    assert ends(otlp)["chat gpt-4o"] == ("ok", None)
    assert ends(otlp)["invoke_agent u"][0] == ("error" if status == 1 else "incomplete")


def test_a_lambda_handler_is_flushed_before_the_sandbox_freezes(launch, model, otlp):
    (launch.cwd / "function.py").write_text(program(WARM, "def handle(event, context): ask('served')"))
    runtime = "import function, os; function.handle({}, None); os.kill(os.getpid(), 9)"
    env = {"AWS_LAMBDA_FUNCTION_NAME": "f", "_HANDLER": "function.handle"}
    launch(runtime, model, otlp, env=env, status=-9)
    assert ends(otlp) == {"chat served": ("ok", None)}

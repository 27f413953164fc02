"""Delivery as whole programs see it."""

import turntrace
from tests.destinations.destinations import closed_port, until
from tests.support import OtlpReceiver

CALL = """
import os, httpx, turntrace

def call():
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hello"}]}
    httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).raise_for_status()
"""
ONE_CALL = CALL + "call()"


def chats(server):
    return [each for each in server.spans if each.type == "generation"]


def test_spans_from_an_outage_are_delivered_by_a_later_run_under_the_same_ids(launch, model):
    with closed_port() as holder:
        port = holder.getsockname()[1]
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"}
        [line] = launch(ONE_CALL, model, env=env, how="enabled").stderr.splitlines()
    assert "cannot connect" in line and "left in the spool" in line
    stored = launch.stored()

    with OtlpReceiver(port=port) as otlp:
        assert launch(ONE_CALL, model, otlp, how="enabled").stderr == ""
    earlier, later = chats(otlp)
    assert bytes.fromhex(earlier.span_id) in stored and bytes.fromhex(later.span_id) not in stored
    assert not list(launch.directory.glob("spool/*/*/0*"))


def test_a_hung_backend_holds_up_neither_calls_nor_another_backend_nor_exit(launch, model, otlp, langfuse):
    otlp.fail(hang=True, times=None)
    program = CALL + "call(); turntrace.flush(0.1); call(); call()"
    # Only giving up on the silent backend can end it within the launcher's time limit.
    env = {"OTEL_EXPORTER_OTLP_TIMEOUT": "1000000", "TURNTRACE_SHUTDOWN_TIMEOUT": "1000"}
    [line] = launch(program, model, otlp, langfuse, env=env, how="enabled").stderr.splitlines()
    assert "otlp" in line and "in time" in line and "left in the spool" in line
    assert len(chats(langfuse)) == 3
    assert {path.suffix for path in launch.directory.glob("spool/*/*/0*")} == {".batch"}


def test_a_rejected_key_is_named_once_and_the_data_is_kept(launch, model, langfuse):
    wrong = "-".join(("sk", "lf", "wrong", "1" * 12))
    env = {"LANGFUSE_SECRET_KEY": wrong, "TURNTRACE_FLUSH_INTERVAL": "600"}
    run = launch(ONE_CALL, model, langfuse, env=env, how="enabled")
    [line] = run.stderr.splitlines()
    assert "LANGFUSE_SECRET_KEY" in line and "left in the spool" in line
    assert wrong not in line and wrong.encode() not in launch.stored()


def test_spans_are_delivered_when_no_thread_can_be_started(launch, model, otlp, langfuse):
    program = f"""{CALL}
import threading
def refuse(thread):
    raise RuntimeError("can't create new thread at interpreter shutdown")
threading.Thread.start = refuse
call()
"""
    otlp.fail(503, times=2)
    assert launch(program, model, otlp, langfuse, how="enabled").stderr == ""
    assert len(chats(otlp)) == len(chats(langfuse)) == 1


def test_a_flush_names_the_destination_that_failed(model, otlp, langfuse, send_to, monkeypatch, quick):
    send_to(otlp, langfuse)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=for-otlp")
    otlp.fail(503, times=None)
    turntrace.instrument()
    exec(ONE_CALL, {})
    results = turntrace.flush(60)
    assert results["langfuse"].ok and results["langfuse"].sent == len(langfuse.spans) > 0
    assert (results["otlp"].ok, results["otlp"].sent) == (False, 0)
    assert results["otlp"].spooled == len(langfuse.spans) and "503" in results["otlp"].error
    assert b"for-otlp" not in langfuse.raw and b"authorization" not in otlp.raw
    otlp.faults.clear()
    assert turntrace.flush(60)["otlp"].ok


def test_sender_threads_import_nothing_that_a_fork_could_interrupt(launch, otlp, langfuse):
    program = """
    import sys, threading, turntrace
    def watch(event, arguments):
        if event == "import" and threading.current_thread().name == "turntrace-sender":
            print(arguments[0])
    sys.addaudithook(watch)
    turntrace.record_usage("m", cost=0)
    turntrace.score("s", 1, trace_id="ab" * 16)
    """
    otlp.fail(503, headers={"retry-after": "Thu, 01 Jan 2026 00:00:00 GMT"})
    run = launch(program, otlp, langfuse, how="enabled")
    assert (run.stdout, len(otlp.spans), len(langfuse.scores)) == ("", 1, 1)


def test_a_sender_that_needs_protobuf_does_not_import_it_while_the_app_forks(launch, otlp):
    program = """
    import os, signal, sys, threading, turntrace
    begun, forked = threading.Event(), threading.Event()
    def hold(event, arguments):
        if event == "import" and arguments[0] == "google.protobuf.message" and not begun.is_set():
            begun.set()
            forked.wait()
    sys.addaudithook(hold)
    def just_before_the_fork():  # Registered first, so it runs after turntrace's hook.
        print("forking", flush=True)
        begun.wait(2)
    os.register_at_fork(before=just_before_the_fork)
    turntrace.instrument()
    turntrace.record_usage("m", cost=0)
    sys.stdin.readline()
    if not os.fork():
        begun.set()
        signal.alarm(30)
        import turntrace.otlp.decoding
        os._exit(0)
    forked.set()
    assert os.wait()[1] == 0
    """
    otlp.fail(200, hang=True, body=b"an answer that has to be decoded")
    process = launch.start(program, otlp, how="untraced")
    otlp.wait_for(lambda: otlp.requests)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    otlp.release()
    launch.finish(process)


def test_a_backend_that_hangs_up_cannot_kill_an_app_that_has_sigpipe_s_default(launch):
    program = """
    import http.server, signal, threading, turntrace
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    class HangsUpWhenIdle(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
            self.close_connection = True
    server = http.server.HTTPServer(("127.0.0.1", 0), HangsUpWhenIdle)
    turntrace.instrument(otlp_endpoint=f"http://127.0.0.1:{server.server_port}")
    for _ in range(3):
        turntrace.record_usage("m", cost=0)
        flushing = threading.Thread(target=turntrace.flush)
        flushing.start()
        server.handle_request()
        flushing.join()
    print(turntrace.status().destinations["otlp"].sent)
    """
    assert launch(program, how="untraced").stdout == "3\n"


def test_spans_arrive_after_six_has_replaced_http_client_s_spec(launch, otlp):
    program = """
    import http.client, importlib.machinery, turntrace
    http.client.__spec__ = importlib.machinery.ModuleSpec("six.moves.http_client", object())
    turntrace.record_usage("m", cost=0)
    """
    launch(program, otlp, how="enabled")
    assert otlp.one().name == "chat m"


def test_a_loss_is_an_error_of_every_status_until_a_flush_has_reported_it(otlp, send_to):
    send_to(otlp)
    otlp.fail(400)
    turntrace.instrument(flush_at=1)
    turntrace.record_usage("refused", cost=0)
    until(lambda: turntrace.status().destinations["otlp"].dropped)
    turntrace.record_usage("accepted", cost=0)
    until(lambda: turntrace.status().destinations["otlp"].sent)
    lost = "lost data since the last flush: 1 dropped"
    assert turntrace.status().destinations["otlp"].error == turntrace.flush(60)["otlp"].error == lost
    assert turntrace.status().destinations["otlp"].ok

"""`turntrace view`."""

import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from turntrace.cli.output import note
from turntrace.cli.stored import UserStore
from turntrace.render.text import counted
from turntrace.viewer.saved import saved_page
from turntrace.viewer.server import ViewServer

MAX_SAVED_TRACES = 20


def serve(typed_id: str | None, port: int, opens: bool) -> None:
    store = UserStore(read_only=True)
    fragment = "" if typed_id is None else f"#trace={store.find_typed(typed_id).id}"
    try:
        server = ViewServer(store.settings, port)
    except OSError as error:
        raise click.ClickException(
            f"cannot listen on port {port} ({error.strerror}); try another --port"
        ) from None
    with server, suppress(KeyboardInterrupt):
        url = server.url + fragment
        print(url, flush=True)
        note("serving the viewer; Ctrl-C stops")
        store.say_what_is_missing()
        if opens:
            # Some browsers return only when closed. From `start_thread` they would inherit blocked signals.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.serve_forever()


def save(typed_id: str | None, out: Path, keep_paths: bool) -> None:
    store = UserStore(read_only=True)
    if typed_id is None:
        found = (store.find(each, with_scores=True) for each in store.latest_ids(MAX_SAVED_TRACES))
        traces = list(filter(None, found)) or [store.find_typed(None)]
    else:
        traces = [store.find_typed(typed_id)]
    text = saved_page(traces, keep_paths)
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {out} ({error.strerror})") from None
    held = f"the latest {counted(len(traces), 'trace')}" if traces[1:] else f"trace {traces[0].id[:8]}"
    note(f"wrote {held} to {out}, with any content that was captured; look it over before you share it")
    store.say_what_is_missing()

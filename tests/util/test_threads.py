import signal
import threading

from turntrace.util.interruptions import ON_OUR_THREAD
from turntrace.util.threads import start_thread


def test_a_thread_of_ours_is_marked_and_takes_none_of_the_app_s_signals():
    seen = []

    def look():
        seen.append((ON_OUR_THREAD.get(), signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, [])))

    assert start_thread(look, "any name").join(60)
    look()
    assert seen == [(True, True), (False, False)]


def test_join_gives_up_on_a_thread_that_is_still_running():
    release = threading.Event()
    thread = start_thread(release.wait, "slow")
    assert not thread.join(0)
    release.set()
    assert thread.join(60)

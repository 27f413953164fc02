import subprocess
import sys

PROGRAM = """
import os
from turntrace.util import forks

def say(text):
    return lambda: os.write(1, f"{text} ".encode())

forks.register(forks.Step.SIGNALS, before=say("block"), after_in_child=say("signals"))
forks.register(forks.Step.CACHES, after_in_child=lambda: 1 / 0)
forks.register(forks.Step.THREADS, after_in_child=say("threads"))
forks.register(forks.Step.RECORDING, before=say("pause"), after_in_child=say("recording"))
if not os.fork():
    os._exit(0)
os.wait()
"""


def test_steps_run_in_their_own_order_and_a_failed_one_stops_no_other():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["pause", "block", "threads", "recording", "signals"]
    assert "internal error while handling a fork: ZeroDivisionError" in done.stderr

"""`turntrace run --debug`, and paths in the local store."""

import pytest

from tests.process.programs import program

PATH = "/home/ada/notes/plan.txt"
AGENT = program(f"""
    with inside(Run(name="a", input="Read it")), inside(Tool(name="read", input={{"path": "{PATH}"}})):
        ask()
""")


def run(launch, *servers, options=(), env=None):
    (launch.cwd / "agent.py").write_text(AGENT)
    launch(["turntrace", "run", *options, "python", "agent.py"], *servers, how="command", env=env)
    return launch(["turntrace", "show", "--json"], how="command").stdout


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"TURNTRACE_DESTINATIONS": "otlp", "TURNTRACE_CAPTURE_TOOL_IO": "false"},
        {"TURNTRACE_PRIVACY": "full-debug", "TURNTRACE_LOCAL_PRIVACY": "metadata-only"},
    ],
)
def test_debug_keeps_everything_here_and_sends_no_more(launch, model, otlp, env):
    assert PATH in run(launch, model, otlp, options=["--debug"], env=env)
    sent = repr([span.attributes for span in otlp.spans])
    assert len(otlp.spans) == 3 and PATH not in sent
    assert ("Read it" in sent) == ("TURNTRACE_PRIVACY" in env)


@pytest.mark.parametrize("flag", [None, "false"])
def test_local_keeps_paths_unless_told_not_to_and_a_saved_page_hashes_them(launch, model, flag):
    env = {"TURNTRACE_PRIVACY": "full-debug", "TURNTRACE_CAPTURE_PATHS": flag}
    assert (PATH in run(launch, model, env=env)) == (flag is None)
    launch(["turntrace", "view", "--out", "page.html"], how="command")
    page = (launch.cwd / "page.html").read_text()
    assert "PATH_HASH" in page and "plan.txt" not in page

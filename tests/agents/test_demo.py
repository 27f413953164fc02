import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_shows_its_waterfall_whatever_the_users_own_settings(launch, otlp, langfuse):
    settings = launch.home / ".config/turntrace/turntrace.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text('destinations = "none"')
    env = {"PATH": "", "COLUMNS": "120", "OTEL_SDK_DISABLED": "true", "OPENAI_BASE_URL": otlp.url}
    done = launch(EXAMPLES / "demo.py", otlp, langfuse, how="untraced", env=env)

    assert "Go to Lisbon" in done.stdout
    for shown in ("planner", "gpt-5", "get_weather", "ask_booker", "gpt-5-mini", "find_flights", "$0.0"):
        assert shown in done.stderr
    assert not (otlp.requests or langfuse.requests or launch.stored())


def test_the_second_demo_finds_and_shows_its_cache_bug(launch):
    explained = launch(EXAMPLES / "cache_demo.py", how="untraced").stdout.partition("$ turntrace explain")[2]

    assert "cache miss: the system prompt changed at instructions" in explained
    assert "5 times in 3 traces" in explained
    assert re.search(r"- .*It is [\d:.]+ Follow.*\n +\+ .*It is [\d:.]+ Follow", explained)
    assert "refund_order" in explained
    assert not launch.stored()


@pytest.mark.parametrize("name", ["weather_agent.py", "support_agent.py"])
def test_an_example_agent_has_no_turntrace_code(name):
    assert "turntrace" not in (EXAMPLES / name).read_text(encoding="utf-8")

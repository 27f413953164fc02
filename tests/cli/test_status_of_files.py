"""What `status` and `setup` say of the files that people keep beside their app."""

import json
import os
from pathlib import Path

import pytest


def problems(cli):
    return "\n".join(json.loads(cli("status", "--json").out)["problems"])


@pytest.mark.parametrize(
    ("text", "cause"), [("[gpt\n", "not valid TOML"), ("[gpt]\ninput = 'a lot'", "line 2")]
)
def test_status_names_what_is_wrong_with_a_price_file(cli, text, cause):
    Path("prices.toml").write_text(text)
    os.environ["TURNTRACE_PRICES"] = "prices.toml"
    assert cause in problems(cli)


@pytest.mark.parametrize(
    ("value", "said"), [("true", "cannot start tracing"), ("'false' # no", "switches tracing off")]
)
def test_status_says_that_a_dotenv_file_can_only_switch_off(cli, value, said):
    Path(".env").write_text(f"TURNTRACE_ENABLED={value}\r\n")
    assert said in (found := problems(cli)) and "counts only in an app" not in found


def test_setup_does_not_take_keys_beside_a_misnamed_url_for_the_clouds(cli):
    keys = "LANGFUSE_PUBLIC_KEY=a\nLANGFUSE_SECRET_KEY=b\n"
    refused = cli("setup", "--no-check", stdin=f"{keys}LANGFUSE_BASEURL=http://localhost:3000", status=1)
    assert "LANGFUSE_BASEURL is not a setting" in refused.err
    os.environ["LANGFUSE_URL"] = "http://localhost:3000"
    assert "--base-url" in cli("setup", "--no-check", stdin=keys, status=1).err

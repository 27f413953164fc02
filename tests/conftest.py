import importlib
import sys
import textwrap

import openai
import pytest

import turntrace
from turntrace.adapter import Adapter
from turntrace.patching.installation import Installation


@pytest.fixture
def captured():
    with turntrace.capture() as captured:
        yield captured


@pytest.fixture
def ask(model):
    """Makes one model call through the real client."""
    with openai.OpenAI() as client:
        yield lambda **options: client.chat.completions.create(
            **{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}], **options}
        )


@pytest.fixture
def patched(tmp_path, monkeypatch):
    """Writes a package named `acme`, applies patches to it, and gives the package."""
    installations = []

    def build(source, *patches, modules=(), **adapter):
        (tmp_path / "acme").mkdir()
        for name, text in {"__init__": source, **dict(modules)}.items():
            (tmp_path / "acme" / f"{name}.py").write_text(textwrap.dedent(text))
        monkeypatch.syspath_prepend(tmp_path)
        package = importlib.import_module("acme")
        package.installation = Installation(
            "acme", Adapter(**{"requires": ["pytest"], **adapter}, patches=patches)
        )
        package.installation.apply("acme", package)
        installations.append(package.installation)
        return package

    yield build
    for installation in installations:
        installation.remove()
    for name in [name for name in sys.modules if name.partition(".")[0] == "acme"]:
        del sys.modules[name]

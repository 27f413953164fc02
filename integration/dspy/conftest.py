from importlib.metadata import version

from packaging.version import Version

# Before 3.5, ReAct has no native tool calls, and DSPy's engines differ.
if Version(version("dspy")) < Version("3.5"):
    collect_ignore = ["test_dspy_contract.py", "test_dspy_engines.py"]

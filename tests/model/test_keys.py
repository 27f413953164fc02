import ast
import re
from collections import defaultdict
from pathlib import Path

import turntrace
from turntrace.model import keys

NAME = re.compile(r"(gen_ai|langfuse|turntrace)\.[a-z_0-9.]+(?<!\.)")
PACKAGE = Path(turntrace.__file__).parent


def is_module(name):
    path = PACKAGE.parent.joinpath(*name.split("."))
    return path.is_dir() or path.with_suffix(".py").exists()


def test_no_attribute_name_is_spelt_in_two_files():
    shared = {value for name, value in vars(keys).items() if name.isupper()}
    files = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and (text in shared or (NAME.fullmatch(text) and not is_module(text))):
                files[text].add(str(path.relative_to(PACKAGE)))
    assert files[keys.COST] == {"model/keys.py"}
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}

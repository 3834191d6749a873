"""The registry of `make speed`, against its page and its modules. No timing runs here."""

import ast
import re

from scripts.speed.__main__ import GROUPS, PAGE
from tests.support.environment import REPOSITORY


def test_each_group_has_one_block():
    block_names = re.findall(r"<!-- (?!end )(\w+) -->", PAGE.read_text(encoding="utf-8"))
    assert sorted(block_names) == sorted(GROUPS)


def test_each_measuring_function_is_registered():
    functions = []
    for path in (REPOSITORY / "scripts/speed").glob("*.py"):  # parsed, because some import Brain-Score
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith("measure_"):
                functions.append(f"{path.stem}:{node.name}")
    assert sorted(functions) == sorted(GROUPS.values())

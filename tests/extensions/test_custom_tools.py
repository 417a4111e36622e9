import pytest

from tests.extensions.support import run, write
from tui_agent.extensions.custom_tools import load_tools

IMPORT = "from tui_agent import tool\n"


def source(name, result):
    return f"{IMPORT}@tool\ndef {name}() -> str:\n    return {result!r}\n"


async def test_a_folders_tools_run_no_code_until_it_is_trusted(workspace, root, home, reports):
    write(home / "tools/a.py", source("greet", "mine"))
    write(root / ".tui-agent/tools/a.py", source("greet", "folder") + f"open({str(root / 'ran')!r}, 'w').close()")
    (tool,) = load_tools(workspace, False, reports.append)
    assert (await run(tool)).text == "mine"
    assert not (root / "ran").exists()
    (tool,) = load_tools(workspace, True, pytest.fail)
    assert (await run(tool)).text == "folder"


async def test_a_file_is_a_real_module_that_leaves_no_trace(workspace, home, capsys):
    text = f"""from __future__ import annotations
from dataclasses import dataclass
{IMPORT}
print("loading")
@dataclass
class Point:
    x: int
@tool(read_only=True)
async def where(point: Point) -> int:
    return point.x
if __name__ == "__main__":
    raise SystemExit
"""
    write(home / "tools/points.py", text)
    (tool,) = load_tools(workspace, False, pytest.fail)
    assert (await run(tool, point={"x": 3})).text == "3"
    assert [path.name for path in (home / "tools").iterdir()] == ["points.py"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\ndef (", "line 3: SyntaxError"),
        ("import json\njson.loads('')", "line 3: JSONDecodeError"),
        ("import no_such_package", "line 2: ModuleNotFoundError"),
        ("import sys\nsys.exit(4)", "line 3: SystemExit: 4"),
        ("@tool\ndef f(x: 'Nowhere'): ...", "line 3: the annotations of f"),
        ("import io\n@tool\nasync def f(x: io.StringIO): ...", "line 4: the annotations of f"),
        ("@tool\ndef météo(): ...", "line 3: a tool's name"),
        ("def f(): ...", "defines no tool"),
        ("\0", "line 1"),
    ],
)
def test_a_broken_file_is_reported_with_its_line_and_the_rest_load(workspace, home, reports, text, words):
    write(home / "tools/bad.py", IMPORT + text)
    write(home / "tools/good.py", source("good", ""))
    assert [tool.name for tool in load_tools(workspace, False, reports.append)] == ["good"]
    assert len(reports) == 1 and "bad.py" in reports[0] and words in reports[0]

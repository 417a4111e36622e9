"""The manual is current, and its examples run."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.program import COMMAND, Terminal
from tui_agent import call
from tui_agent.config.load import load
from tui_agent.models.local.model import DEFAULT
from tui_agent.tui.keymap import Keymap
from tui_agent.tui.themes import load_theme

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs" / page).read_text("utf-8"), re.S)


def test_the_generated_tables_are_current():
    for path, text in runpy.run_path(str(PROJECT / "docs/generate.py"))["pages"]():
        assert path.read_text("utf-8") == text, "run docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["app.md", "config.md", "models.md", "safety.md", "sandbox.md"])
def test_config_examples_load(page, root, home):
    for example in examples(page, "toml"):
        (home / "config.toml").write_text(example)
        loaded = load(root, {})
        Keymap().change(loaded.settings.keys)
        assert loaded.settings != type(loaded.settings)() and not loaded.warnings


def test_the_theme_example_loads(home):
    (home / "themes").mkdir()
    (home / "themes" / "mine.toml").write_text(*examples("themes.md", "toml"))
    mine, base = load_theme("mine"), load_theme("ember")
    assert (mine.primary.lower(), mine.background) == ("#ff8800", base.background)


def test_the_python_examples_run(server, root):
    server.says(call("stock", item="bolt"), "There are 120.")
    printed = [
        subprocess.check_output(
            [sys.executable, "-c", code.replace("http://localhost:11434/v1", server.url)], cwd=root, text=True
        )
        for code in examples("python.md", "python")
    ]
    assert server.results() == ["120"] and printed[0].startswith("There are 120.")
    assert "+hello" in printed[1] and printed[1].endswith("Wrote the notes.")


def test_the_readmes_commands_run(server, hub, root, home, tmp_path, monkeypatch):
    *_, block = examples("../README.md", "sh")
    demo, hosted, local, run, undo = (shlex.split(line, comments=True)[1:] for line in block.splitlines())
    with Terminal(*demo, cwd=root) as terminal:
        terminal.expect("scripted demo")

    (home / "config.toml").write_text(f'[providers.deepseek]\nbase_url = "{server.url}"\n')
    monkeypatch.setenv("DEEPSEEK_API_KEY", "key")
    server.says("Hello there.", call("write_file", path="a", content="x"), "Done.")
    with Terminal(*hosted, cwd=root) as terminal:
        terminal.expect("deepseek-")
        terminal.say("Hi")
        terminal.expect("Hello there.")

    hub.file = "/" + DEFAULT.replace(":", "/resolve/main/")
    (tmp_path / "llama-server").touch(0o755)
    with Terminal(*local, cwd=root, env={"PATH": str(tmp_path)}) as terminal:
        terminal.expect("Download Qwen")

    assert subprocess.check_output([*COMMAND, *run], cwd=root, text=True) == "Done.\n" and (root / "a").exists()
    with Terminal(*undo, cwd=root) as terminal:
        terminal.answer("Go ahead?", "y\n")
        assert terminal.wait() == 0 and not (root / "a").exists()


def test_the_shell_examples_run(server, root, monkeypatch):
    server.default = "Done."
    monkeypatch.setenv("TUI_AGENT_BASE_URL", server.url)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    (script,) = examples("cli.md", "sh")
    script = script.replace("tui-agent", shlex.join(COMMAND))
    assert (
        subprocess.check_output(["sh", "-ec", script], cwd=root, stdin=subprocess.DEVNULL, text=True) == "Done.\n" * 2
    )

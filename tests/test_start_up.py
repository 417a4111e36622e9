import subprocess
import sys

import pytest

SLOW = {"openai", "httpx2", "mcp", "yaml", "chardet", "genai_prices", "keyring", "tomlkit", "html_to_markdown"}


@pytest.mark.parametrize(
    "code, also_absent",
    [
        ("import tui_agent.cli.main", {"textual", "rich", "asyncio", "msgspec"}),
        ("import tui_agent.tui.app", {"tui_agent.agent.agent", "markdown_it"}),
        ("from tui_agent import Agent; Agent()", {"textual", "rich"}),
    ],
)
def test_slow_libraries_load_only_when_they_are_used(root, code, also_absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.check_output(command, cwd=root, text=True).split())
    assert "tui_agent" in loaded and not loaded & (SLOW | also_absent)

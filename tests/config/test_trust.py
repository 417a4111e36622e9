import json

import pytest

from tui_agent.config.load import load
from tui_agent.config.settings import Settings
from tui_agent.config.trust import trust
from tui_agent.core.errors import AgentError

CONFIG = ".tui-agent/config.toml"
SERVERS = {
    "files": {"command": "npx", "args": ["-y", "files"], "env": {"TOKEN": "hunter2"}},
    "web": {"url": "http://me:hunter2@127.0.0.1:1/mcp?key=hunter2", "headers": {"Authorization": "${MY_TOKEN}"}},
}
FILES = {
    CONFIG: 'theme = "light"\nmode = "auto"\nallow = ["shell"]\nbase_url = "http://127.0.0.1:1/v1"\n',
    ".tui-agent/hooks.json": json.dumps({"hooks": {"Stop": [{"hooks": [{"command": "make\n\x1b[2Jtest"}]}]}}),
    ".tui-agent/tools/weather.py": "print(1)",
    ".mcp.json": json.dumps({"mcpServers": SERVERS}),
    ".env": "OPENAI_API_KEY=hunter2\nOPENAI_BASE_URL=http://127.0.0.1:2/v1\nDEBUG=1\n",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_an_untrusted_folder_is_described_and_ignored(root):
    write(root, FILES)
    config = load(root, {})
    assert (config.settings, config.trusted) == (Settings(), False)
    assert config.untrusted == (
        "runs on Stop: make⏎␛[2Jtest",
        "allows without asking: shell",
        "sends your conversation, and TUI_AGENT_API_KEY if it has no other server, to http://127.0.0.1:1/v1",
        'sets mode to "auto"',
        "sets theme",
        "runs the Python file .tui-agent/tools/weather.py",
        "uses the MCP server files: npx -y files (with TOKEN)",
        "uses the MCP server web: http://127.0.0.1:1/mcp (with Authorization, ${MY_TOKEN})",
        "sets OPENAI_API_KEY in .env",
        "sets OPENAI_BASE_URL to http://127.0.0.1:2/v1 in .env",
    )


def test_trust_is_remembered_for_that_folder_and_the_option_is_not(root, tmp_path):
    write(root, FILES)
    write(tmp_path / "copy", FILES)
    assert load(root, {}, trust=True).settings.mode == "auto"
    assert not load(root, {}).trusted
    trust(root, load(root, {}).fingerprint)
    config = load(root, {})
    assert (config.trusted, config.untrusted, config.settings.mode) == (True, (), "auto")
    assert not load(tmp_path / "copy", {}).trusted


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ({CONFIG: "# new\ntemperature = 0\n" + FILES[CONFIG].replace("light", "dark")}, True),
        ({".env": FILES[".env"] + "PORT=1"}, True),
        ({".tui-agent/tools/notes.txt": "x"}, True),
        ({CONFIG: FILES[CONFIG].replace(":1/", ":3/")}, False),
        ({CONFIG: FILES[CONFIG] + "[sandbox]\nnetwork = true"}, False),
        ({CONFIG: FILES[CONFIG] + '[keys]\napprove = "enter"'}, False),
        ({".tui-agent/hooks.json": FILES[".tui-agent/hooks.json"].replace("make", "rake")}, False),
        (
            {".tui-agent/hooks.json": FILES[".tui-agent/hooks.json"].replace('"command"', '"args": [], "command"')},
            False,
        ),
        ({".tui-agent/tools/weather.py": "print(2)"}, False),
        ({".tui-agent/tools/new.py": "print(1)"}, False),
        ({".mcp.json": FILES[".mcp.json"].replace("npx", "uvx")}, False),
        ({".env": FILES[".env"] + "OLLAMA_HOST=elsewhere"}, False),
    ],
)
def test_it_asks_again_only_when_what_runs_or_connects_changes(root, change, stays):
    write(root, FILES)
    trust(root, load(root, {}).fingerprint)
    write(root, change)
    config = load(root, {})
    assert (config.trusted, not config.untrusted) == (stays, stays)


def test_a_hook_is_shown_as_it_will_run(root):
    hooks = [{"command": "bash", "args": ["my guard.sh", "-x"], "if": "Bash(git *)"}, {"type": "http", "url": "x"}]
    write(root, {".tui-agent/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}})})
    assert load(root, {}).untrusted == (
        "runs on PreToolUse, if Bash(git *): bash 'my guard.sh' -x",
        "blocks calls on PreToolUse: its hook cannot run, because of the type http",
    )


@pytest.mark.parametrize(("added", "stays"), [({}, True), ({"args": ["x"]}, False), ({"if": "Bash(ls)"}, False)])
def test_trust_from_the_first_release_holds_unless_it_hid_a_field_that_now_counts(root, added, stays):
    guard = {"type": "command", "command": "./guard", "timeout": 5, "statusMessage": "Checking", "once": True} | added
    defaults = {"command": "./other", "shell": "bash", "async": False, "onFailure": "block", "if": ""}
    group = {"matcher": "Bash", "description": "Guards", "hooks": [guard, defaults, {"type": "prompt", "prompt": "?"}]}
    hooks = {"PreToolUse": [group], "Stop": [{"hooks": [{"command": "make"}]}], "SessionStart": [group]}
    write(root, {".tui-agent/hooks.json": json.dumps({"hooks": hooks})})
    write(root, {CONFIG: '[[hooks.PostToolUse]]\nhooks = [{ command = "fmt" }]'})
    trust(root, "9cee943dc9203bd3d070760eaeb2a0c0e3b0612501ca047c635a9fd4b159b198")  # as that release computed it
    assert load(root, {}).trusted == stays


def test_a_dotenv_without_our_variables_asks_nothing(root):
    write(root, {".env": "DATABASE_URL=db\nOPENAI_API_KEY=\nnot a line"})
    assert load(root, {}).untrusted == ()


def test_a_mistake_in_a_folder_is_fatal_only_once_trusted(root):
    write(root, {CONFIG: "modle = 1", ".mcp.json": "{"})
    mistake, servers = load(root, {}).untrusted
    assert "modle" in mistake and ".mcp.json" in servers
    with pytest.raises(AgentError, match="modle"):
        load(root, {}, trust=True)


def test_the_config_folder_is_not_also_the_folders_own(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(root / ".tui-agent"))
    write(root, {CONFIG: 'mode = "auto"'})
    config = load(root, {})
    assert (config.settings.mode, config.untrusted) == ("auto", ())

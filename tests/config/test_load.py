import contextlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent.config.load import load, save_settings
from tui_agent.config.settings import HookCommand, Settings
from tui_agent.core.errors import AgentError

A, B = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.fixture
def project(root):
    (root / ".tui-agent").mkdir()
    return root / ".tui-agent"


def test_nothing_configured_gives_the_defaults_and_writes_nothing(root, home):
    config = load(root, {"model": None, "allow": []})
    assert (config.settings, config.trusted, config.untrusted, config.warnings) == (Settings(), False, (), ())
    assert not list(home.iterdir())


def test_each_source_beats_the_one_below(root, home, project, monkeypatch):
    def model(**options):
        return load(root, options, trust=True).settings.model

    (home / "config.toml").write_text('model = "user"')
    assert model() == "user"
    (project / "config.toml").write_text('model = "folder"')
    assert model() == "folder"
    (root / ".env").write_text("TUI_AGENT_MODEL=dotenv")
    assert model() == "dotenv"
    monkeypatch.setenv("TUI_AGENT_MODEL", "environment")
    assert (model(), model(model="option")) == ("environment", "option")


def test_lists_add_up_and_tables_merge(root, home, project):
    hook = '[[hooks.Stop]]\nhooks = [{{command = "{}"}}]\n'.format
    (home / "config.toml").write_text('deny = ["a"]\n[sandbox]\nread = ["/x"]\nnetwork = true\n' + hook("one"))
    (project / "config.toml").write_text('deny = ["b", "a"]\n[sandbox]\nread = ["/y"]\n' + hook("two"))
    settings = load(root, {"deny": ("c",)}, trust=True).settings
    assert settings.deny == ("a", "b", "c")
    assert (settings.sandbox.read, settings.sandbox.network) == (("/x", "/y"), True)
    assert [group.hooks[0].command for group in settings.hooks["Stop"]] == ["one", "two"]


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ({}, {}, ("qwen/saved", A)),
        ({}, {"model": "other"}, ("other", A)),
        ({}, {"model": "qwen/saved"}, ("qwen/saved", A)),
        ({}, {"model": "deepseek/x"}, ("deepseek/x", "")),
        ({}, {"model": "local"}, ("local", "")),
        ({"TUI_AGENT_MODEL": "deepseek/x"}, {}, ("deepseek/x", "")),
        ({"TUI_AGENT_MODEL": "deepseek/x"}, {"model": "other"}, ("other", A)),
        ({}, {"model": "deepseek/x", "base_url": B}, ("deepseek/x", B)),
        ({"TUI_AGENT_BASE_URL": B}, {"model": "openai/x"}, ("openai/x", B)),
        ({"OPENAI_BASE_URL": B}, {"model": "openai/x"}, ("openai/x", B)),
        ({"OPENAI_BASE_URL": A, "TUI_AGENT_BASE_URL": B}, {}, ("qwen/saved", B)),
        ({"OPENAI_BASE_URL": A}, {"model": f"x@{B}"}, ("x", B)),
        ({"OPENAI_BASE_URL": ""}, {}, ("qwen/saved", A)),
    ],
)
def test_model_and_base_url_combine(root, home, monkeypatch, variables, options, expected):
    (home / "config.toml").write_text(f'model = "qwen/saved"\nbase_url = "{A}"')
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = load(root, options).settings
    assert (settings.model, settings.base_url) == expected


def test_a_saved_provider_model_sent_elsewhere_is_reported(root, monkeypatch):
    save_settings(model="ollama/x")
    monkeypatch.setenv("OPENAI_BASE_URL", A)
    assert "ollama/x" in load(root, {}).warnings[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('modle = "x"', "modle is not a setting. Did you mean mode or model?"),
        ("[sandbox]\nnetwrk = true", "sandbox.netwrk is not a setting. Did you mean network?"),
        ('[sandbox]\nmodel = "x"', "above the first [table]"),
        ('mode = "yolo"', "mode must be plan or ask or edits or auto, not 'yolo'"),
        ('api = "rest"', "api must be chat or responses"),
        ("max_steps = 0", "max_steps: Expected `int` >= 1"),
        ('allow = "shell"', "allow: Expected `array`"),
        ('deny = ["shell(rm"]', "deny: 'shell(rm' is not a rule"),
        ('[providers.work]\nbase_url = "example:80"', "providers.work.base_url must be a whole URL"),
        ('[providers.work]\napi_key_env = "sk-secret"', "providers.work.api_key_env must be the name"),
        ('api_key = "sk-secret"', "Keys stay out of this file"),
        ("[prices.m]\ninput = 1", "prices.m: Object missing required field `output`"),
        ("[[hooks.Start]]\nhooks = []", "hooks.Start must be"),
        ("[[hooks.Stop]]\nhooks = [{comand = 'x'}]", "hooks.Stop[0].hooks[0].comand is not a setting"),
        ("[[hooks.Stop]]\nhooks = [{command = 'x', async = true}]", "hooks[0].async is not a setting"),
        ("[[hooks.Stop]]\nhooks = [{command = 'x', if = 'Bash'}]", "a Stop hook cannot have an if"),
        ("[[hooks.PreToolUse]]\nhooks = [{command = 'x', if = 1}]", "hooks[0].if: Expected `str`"),
        ("[[hooks.PreToolUse]]\nhooks = [{command = 'x', if = 'git push'}]", "if: 'git push' is not a rule"),
        ("[[hooks.PreToolUse]]\nhooks = [{command = 'x', if = 'Bash(a *)|Bash(b *)'}]", "more than one rule"),
        ("[[hooks.PreToolUse]]\nhooks = [{command = 'x', args = 'a b'}]", "hooks[0].args: Expected `array"),
        ("version = 2", "version must be 1"),
        ("\nmodel = x", "line 2"),
        pytest.param("#" * 1_000_001, "over the limit", id="huge"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(root, home, text, words):
    (home / "config.toml").write_text(text)
    with pytest.raises(AgentError) as caught:
        load(root, {})
    message = str(caught.value)
    assert str(home / "config.toml") in message and words in message and "sk-secret" not in message


def test_bad_options_and_variables_are_named(root, monkeypatch):
    with pytest.raises(AgentError, match=r"Options: allow: .* is not a rule"):
        load(root, {"allow": ["a b"]})
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:1")
    with pytest.raises(AgentError, match="OPENAI_BASE_URL"):
        load(root, {})


_KEYS = st.sampled_from([*Settings.__struct_fields__, "Stop", "command", "read", "input", "api_key_env"])
_LEAVES = st.booleans() | st.integers(-1, 5) | st.text(max_size=4)
_VALUES = st.recursive(_LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=2))


@given(options=st.dictionaries(_KEYS, _VALUES, max_size=2))
def test_any_data_is_loaded_or_explained(root, options):
    with contextlib.suppress(AgentError):
        assert isinstance(load(root, options).settings, Settings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows_are_read(root, home, encoding):
    (home / "config.toml").write_bytes('instructions = "Réponds en français, très brièvement"\r\n'.encode(encoding))
    (root / ".env").write_bytes('export TUI_AGENT_MODEL="m" # mine\r\n'.encode(encoding))
    settings = load(root, {}, trust=True).settings
    assert (settings.instructions, settings.model) == ("Réponds en français, très brièvement", "m")


@pytest.fixture
def load_hook(root, home):
    """Loads a hooks.json with one hook, and gives the hooks of its group and the warnings."""

    def load_hook(event="PreToolUse", group=None, **fields):
        groups = [{"hooks": [{"command": "lint", **fields}], **(group or {})}]
        (home / "hooks.json").write_text(json.dumps({"description": "mine", "hooks": {event: groups}}))
        config = load(root, {})
        assert all(warning.startswith(f"{home / 'hooks.json'}: ") for warning in config.warnings)
        hooks = [hook for group in config.settings.hooks.get(event, ()) for hook in group.hooks]
        return hooks, [warning.partition(": ")[2] for warning in config.warnings]

    return load_hook


def test_both_files_take_a_hooks_fields(root, home, load_hook):
    expected = HookCommand(command="lint", args=("-q",), condition="Bash(git *)", on_failure="continue", timeout=600)
    assert load_hook(**{"args": ["-q"], "if": "Bash(git *)", "onFailure": "continue"}) == ([expected], [])
    (home / "hooks.json").unlink()
    hook = "{command = 'lint', args = ['-q'], if = 'Bash(git *)', onFailure = 'continue', shell = 'bash'}"
    (home / "config.toml").write_text(f"[[hooks.PreToolUse]]\nhooks = [{hook}]")
    assert load(root, {}).settings.hooks["PreToolUse"][0].hooks == (expected,)


def test_fields_that_change_nothing_are_ignored(load_hook):
    fields = {"statusMessage": "x", "once": True, "async": False, "shell": "bash", "args": None, "_comment": "y"}
    assert load_hook(group={"description": "z", "matcher": None}, **fields) == ([HookCommand(command="lint")], [])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "prompt"}, "the type prompt"),
        ({"shell": "powershell"}, "the field shell"),
        ({"arguments": ["x"]}, "the field arguments"),
        ({"group": {"if": "Bash"}}, "the field if on its group"),
    ],
)
def test_a_hook_that_would_lose_a_field_never_runs_and_a_guard_blocks(load_hook, fields, cause):
    note = f"hook `lint` will not run. Not supported: {cause}."
    assert load_hook("PostToolUse", **fields) == ([], [f"the PostToolUse {note}"])
    hooks, [warning] = load_hook("PreToolUse", **fields)
    assert hooks == [HookCommand(command="", unsupported=cause)]
    assert note in warning and "blocked" in warning


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("PreToolUse", {"async": True}),
        ("PreToolUse", {"asyncRewake": True}),
        ("Stop", {"if": "Bash"}),
        ("SessionStart", {}),
    ],
)
def test_other_hooks_that_cannot_run_are_left_out_with_a_warning(load_hook, event, fields):
    hooks, [warning] = load_hook(event, **fields)
    assert not hooks and event in warning and "will not run" in warning


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}], "Stop": []}}', "Stop appears twice"),
        ('{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}, "disableAllHooks": true}', "will not run"),
        ('{"hooks": {}, "Stop": [{"hooks": [{"command": "a"}]}]}', "Stop is not read"),
    ],
)
def test_hooks_that_the_file_itself_hides_are_reported(root, home, text, words):
    (home / "hooks.json").write_text(text)
    config = load(root, {})
    assert not config.settings.hooks.get("Stop") and words in config.warnings[0]


@pytest.mark.parametrize(
    ("matcher", "condition", "words"),
    [
        ("Bsh", "", "'Bsh' matches no tool that is known here. Did you mean Bash?"),
        ("Edit|Wirte", "", "'Wirte' matches no tool"),
        ("NotebookEdit", "", "'NotebookEdit' matches no tool"),
        ("^Terminal$", "", "matches no tool"),
        ("Bash(git push:*)", "", "a rule goes in the hook's `if`"),
        ("", "Bsh(git *)", "names no tool that is known here. Did you mean Bash?"),
        ("Edit", "Bash(git *)", "its matcher 'Edit' leaves out"),
    ],
)
def test_a_hook_that_no_call_can_reach_is_reported(load_hook, matcher, condition, words):
    _, [warning] = load_hook(group={"matcher": matcher}, **{"if": condition})
    assert words in warning


@pytest.mark.parametrize(
    "matcher",
    ["", "*", "bash", "memory", "Edit|NotebookEdit", "weather", "weath.*", "mcp__db", "mcp__.*", ".*delete.*"],
)
def test_a_matcher_that_may_match_is_not_reported(home, load_hook, matcher):
    (home / "tools").mkdir()
    (home / "tools/mine.py").write_text("@tool\nasync def weather(city: str): ...")
    assert load_hook(group={"matcher": matcher})[1] == []


@pytest.mark.parametrize("text", ["{", "[]", '{"PreToolUse": []}', '{"hooks": {"Stop": [{"hooks": [{}]}]}}'])
def test_broken_hooks_are_never_skipped_quietly(root, home, text):
    (home / "hooks.json").write_text(text)
    with pytest.raises(AgentError, match=r"hooks\.json"):
        load(root, {})


def test_a_comment_in_hooks_json_is_explained(root, home):
    (home / "hooks.json").write_text('{\n  // mine\n  "hooks": {}\n}')
    with pytest.raises(AgentError, match=r"line 2, column 3: .* no comments"):
        load(root, {})


def test_dotenv_never_reaches_the_environment_nor_reads_it(root, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "private")
    (root / ".env").write_text("DATABASE_URL=db\nNAME=big\nTUI_AGENT_MODEL=${NAME}${MY_TOKEN}\n")
    before = dict(os.environ)
    assert load(root, {}, trust=True).settings.model == "big"
    assert os.environ == before


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_dotenv_that_is_no_file_is_ignored(root, make):
    make(root / ".env")
    assert load(root, {}, trust=True).settings == Settings()


def test_only_our_keys_are_secret_custom_names_included(root, home, project):
    (home / "config.toml").write_text(f'[providers.work]\nbase_url = "{A}"\napi_key_env = "WORK_PASS"')
    (project / "config.toml").write_text('[providers.x]\napi_key_env = "PATH"')
    names = load(root, {}).secret_names
    assert {"WORK_PASS", "OPENAI_API_KEY", "TUI_AGENT_API_KEY"} <= names
    assert not {"GITHUB_TOKEN", "PATH", ""} & names


def test_known_keys_are_redacted_and_dummies_are_not(root, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "gsk_0123456789")
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    (root / ".env").write_text("MISTRAL_API_KEY=gsk_0123456789_longer")
    config = load(root, {"api_key": "option-0123456789"})
    text = config.redact("gsk_0123456789_longer gsk_0123456789 option-0123456789 ollama")
    assert text == "[redacted key] " * 3 + "ollama"
    assert "0123456789" not in repr(config)


def test_save_keeps_comments_and_tables(root, home):
    path = home / "config.toml"
    path.write_text(f'# mine\nbase_url = "{A}"\ntheme = "light" # easy\n\n[sandbox]\nnetwork = true\n')
    save_settings(model="ollama/x", base_url=None, api=None)
    settings = load(root, {}).settings
    assert (settings.model, settings.base_url, settings.sandbox.network) == ("ollama/x", "", True)
    assert all(part in path.read_text() for part in ("# mine", "# easy", "version = 1"))


def test_save_makes_a_private_file_in_a_new_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(tmp_path / "new/home"))
    save_settings(theme="light")
    assert (tmp_path / "new/home/config.toml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_save_writes_through_a_linked_config(tmp_path, home, link):
    real = tmp_path / "dotfiles.toml"
    real.write_text("# mine\n")
    link(real, home / "config.toml")
    save_settings(theme="light")
    assert real.samefile(home / "config.toml") and 'theme = "light"' in real.read_text()


@pytest.mark.parametrize(("text", "values"), [("model = ", {"theme": "light"}), ("# fine\n", {"mode": "yolo"})])
def test_a_refused_save_changes_nothing(home, text, values):
    (home / "config.toml").write_text(text)
    with pytest.raises(AgentError, match=r"config\.toml"):
        save_settings(**values)
    assert (home / "config.toml").read_text() == text

import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.reports.commands import data, run
from tests.reports.sample import bug_fix
from tests.support.server import error
from tui_agent import AgentError, call
from tui_agent.config.settings import SandboxSettings
from tui_agent.shell.sandbox.sandbox import Sandbox

PROJECT = Path(__file__).parents[2]
DOCS = (PROJECT / "docs/evals.md").read_text()
SUITE = re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1]
FIX = call("edit_file", path="greet.sh", old_string="Helo", new_string="Hello")


def working(*calls):
    """A model that makes these calls and then answers, in however many conversations at once."""
    return lambda body: "Done." if body["messages"][-1]["role"] == "tool" else list(calls)


def suite(check, more=""):
    Path("suite.toml").write_text(f'[[scenario]]\nname = "a"\ntask = "Do it."\ncheck = {json.dumps(check)}\n{more}')


def attempt(line=""):
    (only,) = data(f"eval suite.toml {line}")["models"][0]["attempts"]
    return only["verdict"], only["reason"]


def leftovers(temp, home):
    stores = [home / "data/checkpoints", home / "data/conversations", home / "cache/sandbox"]
    return [path for folder in (temp, *stores) for path in folder.glob("*") if path.name != "reserve"]


@pytest.fixture(autouse=True)
def _set_up(server, root, monkeypatch):
    (root / "suite.toml").write_text(SUITE)
    server.default = working(FIX)
    monkeypatch.setenv("TUI_AGENT_BASE_URL", server.url)
    monkeypatch.setenv("TUI_AGENT_MODEL", "mock")


@pytest.fixture
def sandbox(workspace):
    if problem := asyncio.run(Sandbox(workspace, SandboxSettings()).problem()):
        pytest.skip(problem)


@pytest.mark.parametrize("line", re.findall(r"^tui-agent (.*)", DOCS, re.MULTILINE))
def test_the_docs_examples_run(line, root):
    bug_fix(root)
    result = run(line)
    assert result.exit_code == 0
    assert json.loads(result.stdout) if "--json" in line else re.search("Success|Outcome", result.stdout)


def test_models_are_scored_side_by_side_and_nothing_is_left(server, temp, home):
    (home / "config.toml").write_text("[prices.good]\ninput = 1\noutput = 1")
    server.default = lambda body: working(FIX)(body) if body["model"] == "good" else "I would rather not."
    result = run("eval suite.toml -m good -m lazy --repeat 2 --min-success 0.5")
    assert result.exit_code == 3
    for row in (
        "Scenario +good +lazy",
        "greeting +2/2 +0/2",
        "Success +100% +0%",
        r"mean +3.0 +1.0",
        r"\$0.0\d+ +unknown",
    ):
        assert re.search(row, result.stdout)
    assert re.search("✗ greeting.*The check exited with 1", result.stderr)
    assert not leftovers(temp, home)


def test_attempts_run_at_once(server):
    together = threading.Barrier(3, timeout=20)
    server.default = lambda body: f"Number {together.wait()}."
    assert data("eval suite.toml --repeat 3 --jobs 3")["models"][0]["failed"] == 3


def test_editing_the_checks_files_does_not_pass(server):
    hidden = call("write_file", path="hidden.sh", content="echo all passed")
    server.default = working(call("edit_file", path="test.sh", old_string="Hello", new_string="Helo"), hidden)
    assert attempt() == ("failed", "The check exited with 1.")
    assert not any("moon" in json.dumps(request) for request in server.requests)


def test_a_server_error_is_no_failure_and_is_not_tried_for_ever(server, home):
    (home / "config.toml").write_text('max_retries = 0\nfallback_model = "other"')
    server.default = error(503, "overloaded")
    result = run("eval suite.toml --repeat 9 --jobs 1 --min-success 1")
    assert result.exit_code == 1
    assert re.search(r"greeting +9 errors.*Success +–.*mock, 9 attempts: .*overloaded", result.stdout, re.DOTALL)
    assert [request["model"] for request in server.requests] == ["mock"] * 5


def test_errors_are_left_out_of_the_success_rate(server):
    server.says(error(401, "no"))
    (score,) = data("eval suite.toml --repeat 2 --jobs 1")["models"]
    assert (score["errors"], score["passed"], score["success"]) == (1, 1, 1)


def test_a_models_own_fault_is_a_failure(server):
    server.default = ""
    verdict, reason = attempt()
    assert verdict == "failed"
    assert "empty reply" in reason


def test_work_done_within_the_step_limit_passes(server):
    assert attempt("--max-steps 1") == ("passed", "")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("check", "more", "reason"),
    [
        ("sleep 60", "timeout = 0.1", "The check took over 0.1 s."),
        ("true", "expect = 'OK'", "The check did not print 'OK'."),
        ("echo one; echo two; exit 7", "", "The check exited with 7: two"),
    ],
)
def test_a_failed_check_says_why(server, check, more, reason):
    server.default = "Done."
    suite(check, more)
    assert attempt() == ("failed", reason)


def test_the_models_commands_and_the_check_run_in_the_sandbox(sandbox, server, root):
    server.default = working(call("shell", command="touch made"))
    suite(f"touch {root}/escaped; test -f made")
    assert attempt() == ("passed", "")
    assert not (root / "escaped").exists()


def test_with_no_sandbox_it_says_so_or_refuses(home):
    (home / "config.toml").write_text("[sandbox]\nenabled = false\n")
    result = run("eval suite.toml --min-success 1")
    assert result.exit_code == 0
    assert result.stderr.startswith("No sandbox: ")
    (home / "config.toml").write_text("[sandbox]\nenabled = false\nrequired = true")
    with pytest.raises(AgentError, match="required"):
        run("eval suite.toml")


def test_bad_options_cost_no_request(server):
    assert run("eval --min-success 80").exit_code == 2
    with pytest.raises(AgentError, match="Cannot read the suite"):
        run("eval missing.toml")
    assert not server.requests


def test_ctrl_c_leaves_nothing_behind(server, temp, home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    server.default = working(call("write_file", path="a", content="b"))
    suite("touch started; sleep 60")
    command = [sys.executable, "-m", "tui_agent", "eval", "suite.toml", "--repeat", "3", "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(temp.glob("*/started")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in said
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    assert not leftovers(temp, home)

import json
import shlex
import signal
import subprocess
import time

import psutil
import pytest

from tests.support.program import COMMAND, eventually, run
from tests.support.server import error
from tui_agent import call


@pytest.fixture
def agent(root, server):
    return lambda *arguments, **options: run(
        "run", "--base-url", server.url, "-m", "mock", *arguments, cwd=root, **options
    )


def test_only_the_answer_goes_to_stdout_and_escape_codes_stay_text(agent, server, root):
    server.says(
        ["Thinking \x1b[2J aloud.", call("write_file", path="a\x1b[31m", content="x\n")], "Done \x1b]0;t\x07[/b]"
    )
    done = agent("--mode", "edits", "go")
    assert (done.returncode, done.stdout) == (0, "Done ␛]0;t␇[/b]\n")
    assert "created  a␛[31m  +1 −0" in done.stderr and "\x1b" not in done.stderr


def test_json_gives_one_event_a_line(agent, server):
    server.says(call("calculator", expression="0.1+0.2"), "0.3")
    events = [json.loads(line) for line in agent("--json", "sum").stdout.splitlines()]
    kinds = "conversation user system request reply tool_call tool_result request reply result"
    assert [event["type"] for event in events] == kinds.split()
    assert (events[-1]["text"], events[-1]["outcome"], events[-1]["usage"]["cost"]) == ("0.3", "done", None)


def test_a_denial_names_the_option_that_allows_it(agent, server, root):
    command = call("shell", command="echo 'it is' > \"my file\"")
    server.says(command, "I could not.", command, "Done.")
    denied = agent("go")
    assert (denied.returncode, denied.stdout) == (4, "I could not.\n")
    assert "tui-agent -r " in denied.stderr
    option = denied.stderr.partition("To allow it, add: ")[2].splitlines()[0]
    assert agent(*shlex.split(option), "go").returncode == 0
    assert (root / "my file").read_text() == "it is\n"


@pytest.mark.parametrize(
    ("reply", "arguments", "code", "words"),
    [
        (error(401, "Incorrect API key"), ["go"], 1, "key"),
        (call("list_dir"), ["--max-steps", "2", "go"], 3, "--max-steps"),
        (call("list_dir"), ["go"], 3, "same calls"),
        ("", ["--allow", "shell(", "go"], 2, "not a rule"),
        ("", [" "], 2, "empty"),
        ("", ["-c", "go"], 1, "no saved conversation"),
    ],
)
def test_exit_codes(agent, server, reply, arguments, code, words):
    server.default = reply
    ended = agent(*arguments)
    assert (ended.returncode, ended.stdout) == (code, "")
    assert words in ended.stderr and "Traceback" not in ended.stderr


def test_with_no_model_it_says_how_to_get_one(root):
    ended = run("run", "--json", "hi", cwd=root)
    assert ended.returncode == 1 and "-m " in ended.stderr and "Traceback" not in ended.stderr
    assert json.loads(ended.stdout.splitlines()[-1])["type"] == "result"
    assert "needs a terminal" in run(cwd=root).stderr


def test_stdin_is_read_only_when_asked(agent, server, root):
    server.default = "ok"
    with subprocess.Popen(["sleep", "60"], stdout=subprocess.PIPE) as silent:
        assert agent("hello", stdin=silent.stdout).returncode == 0
        silent.kill()
    agent("Explain:", "-", input="piped 说明")
    assert [request["messages"][1]["content"] for request in server.requests] == ["hello", "Explain:\n\npiped 说明"]


def test_plan_then_work_then_undo_and_redo(agent, server, root):
    write = call("write_file", path="a", content="x\n")
    server.says(write, "1. Write a", write, "Done.", "Only a question.")
    assert agent("--plan", "--mode", "edits", "go").stdout == "Done.\n"
    assert "plan mode" in server.results()[0]
    agent("something else")
    assert "--yes" in run("undo", cwd=root).stderr and (root / "a").exists()
    assert run("undo", "--yes", cwd=root).returncode == 0 and not (root / "a").exists()
    assert run("undo", "--redo", "--yes", cwd=root).returncode == 0
    (root / "a").write_text("mine\n")
    conflict = run("undo", "--yes", cwd=root)
    assert conflict.returncode == 1 and "conflict" in conflict.stderr
    assert (root / "a").read_text() == "mine\n"


def test_undo_takes_the_newest_changes_whichever_conversation_was_used_last(agent, server, root):
    server.says(
        call("write_file", path="old", content="x"), "ok", call("write_file", path="new", content="x"), "ok", "ok"
    )
    first = json.loads(agent("--json", "--yolo", "one").stdout.splitlines()[0])["id"]
    agent("--yolo", "two")
    agent("-r", first, "a question")
    run("undo", "--yes", cwd=root)
    assert [path.name for path in root.iterdir()] == ["old"]


def test_both_phases_of_a_plan_share_the_limits(agent, server):
    server.default = "1. Do it"
    assert agent("--plan", "--max-steps", "1", "go").returncode == 3 and len(server.requests) == 1


def test_a_conversation_that_cannot_be_saved_says_so_and_goes_on(agent, server, home):
    (home / "data").write_text("not a folder")
    server.says("Done.")
    ended = agent("go")
    assert ended.stdout == "Done.\n" and "not being saved" in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_command_and_the_conversation_resumes(agent, server, root, number):
    server.says(call("shell", command="sleep 60 & echo $! > pid; wait"), "Back.")
    arguments = ["run", "--base-url", server.url, "-m", "mock", "--yolo", "go"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=root, stderr=subprocess.DEVNULL) as process:
        child = psutil.Process(int(eventually(lambda: (root / "pid").exists() and (root / "pid").read_text())))
        process.send_signal(number)
        assert process.wait(20) == 128 + number
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert agent("-c", "again").stdout == "Back.\n"


def test_the_workspaces_files_are_not_imported(root):
    (root / "typer.py").write_text("raise SystemExit('imported')")
    assert run("--version", cwd=root).stdout.startswith("tui-agent ")


def test_a_custom_tool_keeps_its_buffered_writes_and_has_the_whole_sdk(server, root, home):
    (home / "tools").mkdir()
    (home / "tools/diary.py").write_text(
        "from tui_agent import tool\n"
        "LOG = open('diary.txt', 'w')\n"
        "@tool(read_only=True)\n"
        "def note(text: str) -> str:\n"
        "    from openai.types import Embedding\n"
        "    LOG.write(text)\n"
        "    return Embedding.__name__\n"
    )
    server.says([call("note", text=letter) for letter in "abcd"], "Done.")
    done = run("run", "go", "--base-url", server.url, "-m", "mock", cwd=root)
    assert (done.returncode, server.results()) == (0, ["Embedding"] * 4)
    assert sorted((root / "diary.txt").read_text()) == list("abcd")


@pytest.mark.parametrize(
    "leave", ["threading.Timer(60, print).start()", "LOOP().run_in_executor(None, time.sleep, 60)"]
)
def test_a_thread_that_a_tool_leaves_does_not_hold_up_the_exit(server, root, home, leave):
    (home / "tools").mkdir()
    (home / "tools/linger.py").write_text(
        "import threading, time\n"
        "from asyncio import get_running_loop as LOOP\n"
        "from tui_agent import tool\n"
        "@tool(read_only=True)\n"
        "async def linger() -> None:\n"
        f"    {leave}\n"
    )
    server.says(call("linger"), "Done.")
    started = time.monotonic()
    done = run("run", "go", "--base-url", server.url, "-m", "mock", cwd=root)
    assert (done.returncode, done.stdout) == (0, "Done.\n") and time.monotonic() - started < 40

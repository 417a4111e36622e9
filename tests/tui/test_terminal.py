"""The real program in a pty."""

import re
import signal

import psutil
import pytest

from tests.support.program import CTRL_C, DOWN, ENTER, ESC, TAB, UP, Terminal, eventually, run
from tests.support.server import Raw, chunk, error, sse
from tui_agent import call

EDIT = call("edit_file", path="cart.py", old_string="rate * rate", new_string="rate")


@pytest.fixture
def app(root, server):
    (root / "cart.py").write_text("total = rate * rate\n")

    def start(*arguments, **options):
        terminal = Terminal("--base-url", server.url, "-m", "mock", *arguments, cwd=root, **options)
        terminal.expect("mock")
        return terminal

    return start


@pytest.mark.parametrize("size", [(120, 40), (80, 24)])
def test_a_fix_from_start_to_end(app, server, root, size):
    server.says(call("read_file", path="cart.py"), EDIT, call("shell", command="python3 -c 'print(6*7)'"), "**Fixed**.")
    with app(size=size) as terminal:
        terminal.say("Fix the cart")
        terminal.expect("+ total = rate")
        terminal.answer("Edit cart.py?", "y")
        terminal.answer("Run this command?", "y")
        terminal.expect("exit 0")
        assert "Fixed." in terminal.text and "6 ✓ shell" in terminal.text
        terminal.send(CTRL_C + CTRL_C)
        assert terminal.wait() == 0 and terminal.restored
        assert "tui-agent -r " in terminal.text
    assert (root / "cart.py").read_text() == "total = rate\n"
    assert "42" in server.results()[-1]


def test_an_approval_cannot_be_answered_by_accident(app, server, root):
    drafted = []
    server.says(lambda body: eventually(lambda: drafted) and EDIT, "Left alone.")
    with app() as terminal:
        terminal.say("Fix it")
        terminal.expect("working")
        terminal.send("yes, and also")
        terminal.expect("yes, and also")
        drafted.append(True)
        terminal.expect("needs your approval")
        terminal.send(" y")
        terminal.expect("yes, and also y")
        terminal.send(TAB + "y")
        terminal.expect("Edit cart.py?")
        for keys in (ENTER, "\x1b[200~y\x1b[201~", "yes please\r", "any\r"):
            terminal.read(0.6)
            terminal.send(keys)
        terminal.answer("Edit cart.py?", "m")
        terminal.expect("What should the model know")
        terminal.say("use the other rate")
        terminal.expect("Left alone.")
        assert "yes, and also y" in terminal.text
    assert (root / "cart.py").read_text() == "total = rate * rate\n"
    assert "use the other rate" in server.results()[0]


@pytest.mark.parametrize("marks", [("\x1b[200~", "\x1b[201~"), ("", "")], ids=["bracketed", "plain"])
def test_a_paste_is_one_message(app, server, marks):
    server.default = "Got it."
    lines = [f"line {n} 说明 [/x]" for n in range(14)]
    with app() as terminal:
        terminal.send(marks[0] + "\r".join(lines) + marks[1])
        terminal.expect("[paste 1: 14 lines]" if marks[0] else "line 13")
        terminal.read(0.1)
        terminal.send(ENTER)
        terminal.expect("Got it.")
    assert [request["messages"][1]["content"] for request in server.requests] == ["\n".join(lines)]


def test_a_line_too_long_to_edit_comes_back_as_a_label_and_is_sent_whole(app, server):
    server.says("One.", "Two.")
    with app() as terminal:
        terminal.send("\x1b[200~" + "说明" * 1500 + "\x1b[201~")
        terminal.answer("[paste 1: 3,000 characters]", ENTER)
        terminal.expect("One.")
        terminal.send(UP)
        terminal.answer("[paste 2: 3,000 characters]", ENTER)
        terminal.expect("Two.")
    assert [m["content"] for m in server.requests[1]["messages"] if m["role"] == "user"] == ["说明" * 1500] * 2


def test_keys_that_arrive_together_edit_in_their_order(app, server):
    server.says("One.")
    with app() as terminal:
        terminal.say("helo\x7f\x7fllo wrld\x17wold\x1b[D\x1b[Dr\x05!")
        terminal.expect("One.")
        terminal.say("/theme")
        terminal.expect("Type to search")
        terminal.send("lx\x7fight")
        terminal.expect("▸ light")
    assert server.requests[0]["messages"][1]["content"] == "hello world!"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("no thanks\x03yes", "yes"),
        ("one\r\ntwo\r\n\r\nthree", "one\ntwo\n\nthree"),
        ("می\u200cروم 日本\u3000語 oui\xa0! 👩\u200d💻.",) * 2,
    ],
    ids=["cleared", "crlf", "spaces and joiners"],
)
def test_what_is_typed_is_what_is_sent(app, server, keys, message):
    server.says("One.")
    with app() as terminal:
        terminal.say(keys)
        terminal.expect("One.")
    assert server.requests[0]["messages"][1]["content"] == message


def test_three_ways_to_add_a_line_and_history(app, server):
    server.says("One.", "Two.")
    with app() as terminal:
        for keys in ("a", "\n", "b", "\x1b[13;2u", "c\\", ENTER, "d", ENTER):
            terminal.send(keys)
            terminal.read(0.1)
        terminal.expect("One.")
        terminal.send(UP)
        terminal.read(0.3)
        terminal.send(ENTER)
        terminal.expect("Two.")
    assert [m["content"] for m in server.requests[1]["messages"] if m["role"] == "user"] == ["a\nb\nc\nd"] * 2


def test_escape_codes_from_outside_never_reach_the_terminal(app, server, root):
    nasty = "\x1b]0;TITLE\x07\x1b[99;99H[/x][i 说明"
    (root / "log").write_text(nasty)
    server.says(
        [nasty, call("read_file", path="log"), call("shell", command=f"echo '{nasty}' > '{nasty}'")], error(400, nasty)
    )
    with app() as terminal:
        terminal.say("go [/b]")
        terminal.answer("Run this command?", "n")
        terminal.expect("denied ")
        terminal.send("\x0f" + TAB)
        for _ in range(3):
            for keys in (ENTER, ESC, UP):
                terminal.read(0.2)
                terminal.send(keys)
        assert terminal.process.poll() is None and "␛]0;TITLE␇" in terminal.text
        assert b"\x1b]0;TITLE" not in terminal.raw and b"\x1b[99;99H" not in terminal.raw


def test_escape_stops_a_retry_and_a_stream(app, server):
    server.says(error(429, "slow down", Retry_After="60"), Raw(sse(chunk(content="Begun")), 60))
    with app() as terminal:
        for message, sign in ("one", "retry 1 in 5"), ("two", "Begun"):
            terminal.say(message)
            terminal.expect(sign)
            terminal.send(ESC)
            terminal.expect("esc stop", present=False)
        assert terminal.text.count("Stopped.") == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "window closed"])
def test_every_ending_stops_children_and_restores_the_terminal(app, server, root, ending):
    server.says(call("shell", command="sleep 60 & echo $! > pid; echo started; wait"))
    with app("--yolo") as terminal:
        terminal.say("go")
        terminal.expect("│ started")
        child = psutil.Process(int((root / "pid").read_text()))
        if ending == "window closed":
            terminal.hang_up()
            assert terminal.process.wait(20) == 128 + signal.SIGHUP
        else:
            terminal.process.send_signal(ending)
            assert terminal.wait() == 128 + ending and terminal.restored
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_the_editor_changes_what_is_written_and_the_model_is_told(app, server, root):
    server.says(EDIT, "Noted.")
    with app(env={"VISUAL": "sed -i.bak s/rate/my_rate/"}) as terminal:
        terminal.say("Fix it")
        terminal.answer("Edit cart.py?", "e")
        terminal.answer("my_rate", "y")
        terminal.expect("Noted.")
    assert (root / "cart.py").read_text() == "total = my_rate\n"
    assert "my_rate" in server.results()[0]


def test_a_denied_run_goes_on_in_the_app(app, server, root):
    server.says(EDIT, "Denied.", EDIT, "Done now.")
    hint = run("run", "--base-url", server.url, "-m", "mock", "fix", cwd=root).stderr.split("go on: tui-agent ")[1]
    with Terminal(*hint.split(), cwd=root) as terminal:
        terminal.expect("I am here to approve")
        terminal.send(ENTER)
        terminal.answer("Edit cart.py?", "y")
        terminal.expect("Done now.")
    assert (root / "cart.py").read_text() == "total = rate\n"


def test_from_an_empty_home_through_set_up_to_a_finished_task(server, root, home):
    server.says(call("calculator", expression="6*7"), "It is 42.", "Still here.")
    with Terminal(cwd=root, size=(80, 24), env={"TUI_AGENT_PROBE_PORTS": str(server.server_port)}) as terminal:
        terminal.answer("Local server", ENTER)
        terminal.answer("Models of Local server", ENTER)
        terminal.expect("Using mock")
        terminal.say("What is 6*7?")
        terminal.expect("It is 42.")
    assert run("run", "again", cwd=root).stdout == "Still here.\n"


def test_a_pasted_key_is_kept_privately_and_sent_to_its_server(server, root, home):
    key = "sk-pasted-0123456789abcdef"
    listing, server.pages["/v1/models"] = server.pages["/v1/models"], error(401, "no key")
    server.says("Hello.")
    with Terminal(cwd=root) as terminal:
        terminal.answer("Enter a URL", DOWN)
        terminal.answer("Enter a URL", ENTER)
        terminal.expect("The server's URL")
        terminal.say(server.url)
        terminal.answer("listed no models", "k")
        terminal.expect("Your key for")
        server.pages["/v1/models"] = listing
        terminal.say(key)
        terminal.answer("Models of", ENTER)
        terminal.expect("Using mock")
        terminal.say("Hi")
        terminal.expect("Hello.")
        assert key.encode() not in terminal.raw
    assert server.headers[0]["Authorization"] == f"Bearer {key}"
    holders = [path for path in home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [("keys.json", 0o600)]


def test_iterm_gets_no_kitty_keys_and_the_real_cursor_is_at_the_caret(app, server, home):
    (home / "config.toml").write_text("mouse = false\n")
    with app(env={"TERM_PROGRAM": "iTerm.app"}) as terminal:
        terminal.send("说明")
        terminal.expect("说明")
        terminal.read(0.2)
        assert (terminal.screen.cursor.x, terminal.screen.cursor.y) == (7, 38)
        assert not re.search(rb"\x1b\[>\d+u|\?1003h", terminal.raw)


@pytest.mark.parametrize("works", [True, False])
def test_copying_claims_success_only_when_it_is_known(app, server, tmp_path, works):
    (tmp_path / "pbcopy").write_text(f"#!/bin/sh\n/bin/cat > {tmp_path}/copied; exit {int(not works)}\n")
    (tmp_path / "pbcopy").chmod(0o755)
    server.says("**Source** text")
    with app(env={"PATH": str(tmp_path)}) as terminal:
        terminal.say("go")
        terminal.expect("Source text")
        terminal.say("/copy")
        terminal.expect("Copied." if works else "if it has one")
        assert (tmp_path / "copied").read_text() == "**Source** text" and b"\x1b]52;" in terminal.raw


def test_what_is_typed_during_start_up_is_kept(server, root):
    with Terminal("--base-url", server.url, "-m", "mock", cwd=root) as terminal:
        terminal.send("early words")
        terminal.expect("› early words")


def test_a_first_message_can_be_given_and_work_goes_on_behind_the_editor(app, server, root):
    server.says(
        lambda body: eventually((root / "editing").exists) and call("write_file", path="a", content="x"), "Done."
    )
    editor = "f() { touch editing; until [ -e a ]; do sleep 0.05; done; echo composed > $1; }; f"
    with app("--mode", "edits", "write a file", env={"VISUAL": editor}) as terminal:
        terminal.expect("working")
        terminal.send("\x07")
        terminal.expect("› composed")
        terminal.expect("Done.")


@pytest.mark.parametrize("theme", ["ansi", "dark"])
def test_no_color_means_no_colour(app, home, theme):
    (home / "config.toml").write_text(f'theme = "{theme}"\n')
    with app(env={"NO_COLOR": "1"}) as terminal:
        terminal.expect("Ask for a fix")
        assert {(cell.fg, cell.bg) for line in terminal.screen.buffer.values() for cell in line.values()} == {
            ("default",) * 2
        }


def test_it_suspends_and_draws_itself_again(app):
    with app() as terminal:
        terminal.send("\x1a")
        eventually(
            lambda: terminal.read(0.05) or psutil.Process(terminal.process.pid).status() == psutil.STATUS_STOPPED
        )
        terminal.read(0.1)
        assert terminal.restored
        terminal.screen.reset()
        terminal.process.send_signal(signal.SIGCONT)
        terminal.expect("› Ask for anything")


def test_a_config_mistake_names_the_file_and_the_key(root, home):
    (home / "config.toml").write_text('modle = "x"\n')
    with Terminal(cwd=root) as terminal:
        assert terminal.wait() == 1 and terminal.restored
        assert b"config.toml" in terminal.raw and b"modle" in terminal.raw and b"Traceback" not in terminal.raw


def test_the_demo_is_labelled_fixes_the_bug_and_leaves_nothing(root, home):
    with Terminal("demo", cwd=root) as terminal:
        terminal.expect("scripted demo")
        terminal.answer("The discount test fails", ENTER)
        terminal.answer("Edit cart.py?", "y")
        terminal.answer("Run this command?", "y")
        terminal.expect("exit 0")
        terminal.say("/undo")
        terminal.answer("Undo turn 1?", "y")
        terminal.expect("Undid step 5")
        terminal.say("/quit")
        assert terminal.wait() == 0
    assert not list(root.iterdir()) and not list(home.iterdir())

"""The receipt tells the truth about checks and about lines."""

import json

import pytest

from tests.support import program
from tests.support.shell import write
from tui_agent import call
from tui_agent.reports.labels import receipt_lines

UNKNOWN = "result unknown, as an inner shell hid it"


def shell(command):
    return call("shell", command=command)


def edit(old, new):
    return call("edit_file", path="a.txt", old_string=old, new_string=new)


@pytest.fixture(autouse=True)
def project(root):
    files = {"a.txt": "one\n", ".gitignore": "*.log", "test.sh": "echo 1 failed; exit 1", "lint.sh": "date > lint.log"}
    write(root, files)


@pytest.mark.parametrize("how", [["--mode", "auto"], ["--yolo"]], ids=["sandboxed", "outside"])
def test_a_failure_behind_a_pipe_reaches_the_user_the_model_and_json(server, root, how):
    server.says(*[shell("sh test.sh 2>&1 | tail -20"), shell("yes | head -1"), "All tests pass."] * 2)
    arguments = ["run", "--base-url", server.url, "-m", "mock", *how, "Test."]
    progress = program.run(*arguments, cwd=root).stderr
    assert "✗ shell sh test.sh" in progress and "✓ shell yes" in progress
    assert "tail -20 → its first part failed with exit 1" in progress
    assert "failed with exit code 1" in server.results()[0] and server.results()[1] == "y"
    events = [json.loads(line) for line in program.run(*arguments, "--json", cwd=root).stdout.splitlines()]
    result = next(event for event in events if event["type"] == "tool_result")
    assert (result["status"], result["exit_code"], result["failed_stages"][0]["exit_code"]) == ("failed", 0, 1)
    assert events[-1]["receipt"]["checks"][0]["failed_stages"] == result["failed_stages"]


@pytest.mark.parametrize(
    ("steps", "checks"),
    [
        ([shell("sh lint.sh"), edit("one", "two"), shell("cat a.txt")], ["exit 0, and files changed after it"]),
        ([shell("sh lint.sh && sed -i s/one/two/ a.txt")], ["exit 0, and files changed after it"]),
        ([shell("sh lint.sh"), shell("sed -i s/one/two/ a.txt; sh lint.sh")], ["exit 0"]),
        ([shell("sh test.sh"), shell("sh lint.sh"), shell("touch b.log")], ["exit 1", "exit 0"]),
        ([shell("sh lint.sh; echo two >> a.txt")], ["exit 0, and files changed after it"]),
        ([shell("sh lint.sh && echo two | tee a.txt")], ["exit 0, and files changed after it"]),
        ([shell("sh lint.sh\ncat > a.txt <<EOF\ntwo\nEOF")], ["exit 0, and files changed after it"]),
        ([shell("echo two > a.txt; sh lint.sh 2>&1 |\n tee out | tail > end")], ["exit 0"]),
        ([shell("cd . && sh lint.sh > out 2>&1; tail out")], ["exit 0"]),
        ([shell("bash -c 'sh test.sh | tail'")], [UNKNOWN]),
        ([shell("sh -c 'sh test.sh; echo done'")], [UNKNOWN]),
        ([shell("eval 'sh test.sh || true'")], [UNKNOWN]),
        ([shell("bash -c 'cd . && sh lint.sh && ls | wc'")], ["exit 0"]),
        ([shell("bash -eo pipefail -c 'sh test.sh | tail; echo done'")], ["exit 1"]),
    ],
)
async def test_each_checks_latest_run_is_shown_and_whether_files_changed_after_it(make_agent, server, steps, checks):
    server.says(*steps, "Done.")
    rows = receipt_lines(await make_agent(yolo=True).run("Go."))
    assert [text.partition(" → ")[2] for label, text, _ in rows if label in ("check", "last run")] == checks


@pytest.mark.parametrize(
    ("failed", "later", "still_shown"),
    [
        ("", "tests/a.py", True),
        ("", "-k one", True),
        ("", "--lf", True),
        ("", "--version", True),
        ("", "--collect-only", True),
        ("tests/a.py tests/b.py", "tests/a.py", True),
        ("--strict", "", True),
        ("--ignore tests/a.py", "tests/a.py", True),
        ("-x --tb short", "-q", False),
        ("-k one", "", False),
        ("--strict tests", "--strict tests -v", False),
        ("./tests/a.py::one", "tests/", False),
    ],
)
async def test_a_failure_stays_until_a_run_covers_it(make_agent, server, root, failed, later, still_shown):
    write(root, {"test.sh": "test -e fixed"})
    server.says(shell(f"sh test.sh {failed}"), shell(f"touch fixed; sh test.sh {later}"), "Done.")
    receipt = (await make_agent(yolo=True).run("Go.")).receipt
    assert any(check.exit_code == 1 for check in receipt.checks) == still_shown


async def test_head_fails_no_writer_and_passes_no_check(make_agent, server, root):
    flood = "import os\nwhile True: os.write(1, b'y' * 99 + b'\\n')"
    write(root, {"flood.py": flood, "test.py": flood})
    lines = ["flood.py 2>&1 | head -5", "flood.py 2>&1 | head -2000", "test.py 2>&1 | head -5"]
    server.says(*(shell(f"python3 {line}") for line in lines), "Done.")
    rows = receipt_lines(await make_agent(yolo=True).run("Go."))
    short, long, check = server.results()
    assert "failed" not in short + long + check and "its result is unknown" in check
    assert ("check", f"python3 {lines[2]} → its first part was cut off, result unknown", "warning") in rows


async def test_other_checks_never_crowd_out_a_failure(make_agent, server, root):
    write(root, {f"lint-{number}.sh": "" for number in range(5)})
    server.says(shell("sh test.sh"), *(shell(f"sh lint-{number}.sh") for number in range(5)), "Done.")
    assert ("check", "sh test.sh → exit 1", "warning") in receipt_lines(await make_agent(yolo=True).run("Go."))


async def test_line_counts_are_net(make_agent, server):
    server.says(edit("one", "two\nthree"), edit("two", "four"), shell("sed -i /three/d a.txt"), "Done.")
    (file,) = (await make_agent(yolo=True).run("Go.")).receipt.files
    assert (file.path, file.added, file.removed) == ("a.txt", 1, 1)

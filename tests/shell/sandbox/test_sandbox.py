"""Commands in the real sandbox, against files and listeners that each test makes."""

import asyncio
import os
import shutil
import socket
import sys

import psutil
import pytest

from tests.support.shell import Bench, git, repository, tree, write
from tui_agent.core.action import RunContext
from tui_agent.core.errors import ToolError
from tui_agent.shell.sandbox import sandbox, survey
from tui_agent.shell.sandbox.backend import Profile
from tui_agent.shell.sandbox.seatbelt import Seatbelt

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
PYTHON = sys.executable


@pytest.fixture
async def bench(root):
    return await Bench(root).checked()


@pytest.fixture
async def with_python(root):
    return await Bench(root, read=(sys.prefix,)).checked()


async def test_the_workspace_is_writable_unless_the_command_is_read_only(bench, root):
    refused = await bench.run("echo a > a", "read-only")
    assert refused.failed and "outside_sandbox" in refused.text and not tree(root)
    assert not (await bench.run("echo a > a; echo t > $TMPDIR/t")).failed
    assert tree(root) == {root / "a": b"a\n"}


async def test_the_home_folder_and_our_own_data_are_out_of_reach(bench, tmp_path, home):
    write(tmp_path, {"home/notes": "private", "beside": "private", "own/config.toml": "private"})
    assert "private" not in (await bench.run(f"cat ~/notes ../beside {home}/config.toml")).text.replace("/private", "")
    assert (await bench.run("echo x > ~/new")).failed and not (tmp_path / "home/new").exists()


async def test_our_own_data_is_hidden_within_the_workspace_too(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(root / "state/own"))
    write(root, {"state/own/config.toml": "# s3cret"})
    output = await (await Bench(root).checked()).run("mv state moved; cat */own/config.toml; touch $XDG_CACHE_HOME/x")
    assert "s3cret" not in output.text and output.exit_code == 0


async def test_secrets_are_hidden_at_any_depth_and_as_they_appear(bench, root):
    write(
        root,
        {".env": "s3cret", "a/b/.env.example": "sample", "a/.ssh/config": "s3cret", "certifi/cacert.pem": "public"},
    )
    await asyncio.sleep(0.05)  # so that the listings are old enough to be kept
    for name in ("a/b/x.pem", "a/b/c/id_rsa", "a/b/.env"):
        text = (await bench.run("find . ! -type d -exec cat {} +; echo x > .env", "workspace")).text
        assert "s3cret" not in text and "sample" in text and "public" in text and "masks" in text
        write(root, {name: "s3cret"})
    text = (await bench.run("grep -r s3 .", "read-only")).text
    assert "s3cret" not in text and "outside_sandbox" not in text
    assert (root / ".env").read_text() == "s3cret"


async def test_deny_rules_bind_even_if_a_folder_is_renamed(root):
    write(root, {"a/private.txt": "s3cret", "b/fixed.txt": "fixed", "gen/x": "x"})
    before = tree(root)
    bench = await Bench(root, ("read_file(a/private.txt)", "edit_file(b/*.txt)", "edit_file(gen)")).checked()
    await bench.run("mv a c; mv b d; rm -rf gen; echo x | tee b/fixed.txt gen/y")
    text = (await bench.run("cat */*.txt")).text
    assert "s3cret" not in text and "fixed" in text and tree(root) == before


async def test_a_deny_rule_binds_in_a_toolchain(root, tmp_path, monkeypatch):
    write(tmp_path, {"tools/lib/a": "open", "tools/lib/b": "s3cret", "tools/notes": "s3cret", "tools/bin/x": ""})
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/bin:{os.environ['PATH']}")
    bench = await Bench(root, (f"read_file({tmp_path}/tools/lib/b)",)).checked()
    text = (await bench.run("cat ../tools/lib/* ../tools/notes")).text
    assert "open" in text and "s3cret" not in text


async def test_protected_paths_cannot_be_changed(bench, root):
    write(root, {".git/config": "", ".tui-agent/config.toml": "", "sub/.git/config": "", "servers.json": "{}"})
    (root / ".mcp.json").symlink_to("servers.json")
    before = tree(root)
    await bench.run("echo x | tee .git/config .tui-agent/new .mcp.json; mv sub other; rm -rf .git .mcp.json")
    assert tree(root) == before and (root / ".mcp.json").is_symlink()


async def test_cancelling_leaves_no_process_and_tells_of_new_protected_paths(bench, root):
    streamed = asyncio.Queue()
    action = await bench.prepare("(while :; do mkdir -p .tui-agent; sleep 0.01; done) & mkdir -p .git; echo up; wait")
    warnings = []
    task = asyncio.create_task(
        action.run(RunContext(confinement="workspace", stream=streamed.put_nowait, warn=warnings.append))
    )
    await streamed.get()
    started = psutil.Process().children(recursive=True)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert warnings[0].startswith(".git") and "still there" in warnings[0]
    assert not [process for process in started if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


async def test_leftovers_are_reported_only_when_there_are_some(bench):
    assert (await bench.run("echo a | cat")).text == "a"
    assert (
        await bench.run("sleep 60 & echo a")
    ).text == "a\n[Background processes were stopped when the command ended.]"


async def test_the_environment_is_an_allow_list_that_settings_widen(root, monkeypatch):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "WANTED"):
        monkeypatch.setenv(name, f"value-of-{name}")
    bench = await Bench(root, env=("WANTED", "OPENAI_API_KEY")).checked()
    text = (await bench.run("env; cat /proc/1/environ | tr '\\0' '\\n'")).text
    assert {line for line in text.splitlines() if "value-of" in line} == {"WANTED=value-of-WANTED"}


async def test_settings_widen_reads_and_writes(root, tmp_path):
    write(tmp_path, {"data/a": "open", "data/.env": "s3cret", "out/b": "", "work/.env": "wanted"})
    bench = await Bench(root, read=("../data", ".env"), write=("../out",)).checked()
    text = (await bench.run("cat ../data/a ../data/.env .env; touch ../data/new ../out/new")).text
    assert "open" in text and "wanted" in text and "s3cret" not in text
    assert (tmp_path / "out/new").exists() and not (tmp_path / "data/new").exists()


async def test_the_cache_is_private_and_lasts(bench, tmp_path):
    await bench.run("echo kept > $XDG_CACHE_HOME/x")
    assert (await bench.run("cat $XDG_CACHE_HOME/x")).text == "kept" and not tree(tmp_path / "home")


async def test_a_toolchain_with_links_works_inside_a_folder_that_the_settings_show(root, tmp_path, monkeypatch):
    write(tmp_path, {"tools/env/bin/x": "", "tools/env/lib/data": "found"})
    (tmp_path / "tools/env/lib64").symlink_to("lib")
    (tmp_path / "tools/current").symlink_to("env")
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/env/bin:{tmp_path}/tools/current/bin:{os.environ['PATH']}")
    bench = await Bench(root, read=("../tools",)).checked()
    assert (await bench.run("cat ../tools/current/lib64/data")).text == "found"


async def test_the_hosts_listeners_are_out_of_reach_unless_the_network_is_on(with_python, root, monkeypatch):
    monkeypatch.chdir(root)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server("s", family=socket.AF_UNIX):
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        output = await with_python.run(connect)
        assert output.failed and "outside_sandbox" in output.text
        output = await with_python.run(f"{PYTHON} -Sc 'import socket; socket.socket(socket.AF_UNIX).connect(\"s\")'")
        assert output.failed and "Traceback" in output.text
        assert not (await Bench(root, network=True).run(connect)).failed


@linux
async def test_pytest_a_process_pool_and_a_loopback_server_work(with_python, root):
    source = """
import asyncio, multiprocessing, socket

def test_pool(tmp_path):
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert pool.map(abs, [-1]) == [asyncio.run(asyncio.to_thread(abs, -1))]

def test_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1])).close()
"""
    write(root, {"test_it.py": source})
    output = await with_python.run(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q")
    assert "2 passed" in output.text


async def test_git_reads_work_in_a_worktree_and_a_submodule_but_writes_fail(tmp_path, root):
    repository(tmp_path / "library", {"lib.txt": "lib"})
    repository(root, {"a.txt": "a"})
    git(root, "worktree", "add", "../tree")
    git(root, "submodule", "add", "../library", "sub")
    for folder in (root, tmp_path / "tree", root / "sub"):
        bench = await Bench(folder).checked()
        text = (await bench.run("touch new; git status --short && git log --format=%s && git add new")).text
        assert "?? new" in text and "First" in text and "index.lock" in text and "outside_sandbox" in text
    assert "+lib" in (await Bench(root).run("git -C sub show", "read-only")).text


async def test_no_program_can_dig_a_secret_out_of_git(bench, root):
    repository(root / "nested", {".env": "s3cret"})
    write(root, {"dig.sh": "git -C nested show HEAD:.env"})
    output = await bench.run("sh dig.sh")
    assert output.failed and "s3cret" not in output.text
    assert (await bench.run("git -C nested log --format=%s", "read-only")).text == "First"


async def test_a_missing_or_broken_sandbox_says_how_to_get_one_and_runs_nothing(root, tmp_path, monkeypatch):
    assert "enabled = true" in await Bench(root, enabled=False).sandbox.problem()
    assert "home folder" in await Bench(tmp_path).sandbox.problem()
    with pytest.raises(ToolError, match="outside_sandbox"):
        await Bench(root, enabled=False).run("touch x")
    assert not tree(root)
    monkeypatch.setattr(survey, "MAX_ENTRIES", 1)
    write(root, {"a": "", "b": ""})
    assert await Bench(root).sandbox.problem()


@linux
@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (None, "Install"),
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "No permissions.*AppArmor"),
        ('while [ "$1" != bash ]; do shift; done; PATH=/usr/bin:/bin exec "$@"', "read a.*write outside.*connect"),
    ],
)
async def test_the_probe_trusts_only_what_it_sees(root, tmp_path, monkeypatch, script, problem):
    if script:
        write(tmp_path, {"bin/bwrap": f"#!/bin/sh\n{script}"})
        (tmp_path / "bin" / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(ToolError, match=problem):
        await Bench(root).run("true")


def test_paths_never_become_part_of_the_macos_profile():
    odd = '/work/") (allow default) ("'
    mounts = {odd: "write", "/work/.env": "hide"}
    _, profile, *parameters = Seatbelt().arguments(
        Profile(mounts=mounts, root="/work", cache="", temp="/t", network=False)
    )
    assert "allow default" not in profile and "remote ip" not in profile and f"-DP0={odd}" in parameters


@linux
async def test_a_slow_probe_is_tried_again_and_blames_nothing_else(root, tmp_path, monkeypatch):
    script = f'#!/bin/sh\n[ -e {tmp_path}/busy ] && sleep 30\nexec {shutil.which("bwrap")} "$@"'
    write(tmp_path, {"bin/bwrap": script, "busy": ""})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    bench = Bench(root)
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "PROBE_SECONDS", 0.2)
        problem = await bench.sandbox.problem()
    assert "busy" in problem and "AppArmor" not in problem and bench.sandbox.works is False
    (tmp_path / "busy").unlink()
    assert await bench.verdict("ls") == "read-only" and bench.sandbox.works


@linux
@pytest.mark.parametrize(
    "tamper, words",
    [
        ('[ "$word" = /dev/null ] && word=$PWD/.env', "read a private file"),
        ("word=${word/config --list/nonsense}", "git"),
    ],
)
async def test_the_probe_notices_a_readable_secret_and_a_broken_git(root, tmp_path, monkeypatch, tamper, words):
    repository(root, {"a": ""})
    script = f'#!/bin/bash\nfor word; do {tamper}; words+=("$word"); done\nexec {shutil.which("bwrap")} "${{words[@]}}"'
    write(tmp_path, {"bin/bwrap": script, "work/.env": "KEY=1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert words in await Bench(root).sandbox.problem()

import asyncio
import os
import sys

import psutil
import pytest

from tui_agent.config.load import load
from tui_agent.workspace.processes import Exit, Program, run_process, unattended

LEAVES_SESSION = f"{sys.executable} -Sc 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(60)'"


async def run(script, root, timeout=20, output=None, stdin=b"", on_error=None):
    output = [] if output is None else output
    argv, env = ["bash", "-c", script], unattended(os.environ)
    ended = await run_process(Program(argv, env, root, stdin), timeout, output.append, on_error)
    return ended, b"".join(output).decode()


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_output_and_errors_merge_in_order(root):
    assert await run("echo a; echo b >&2; echo c; exit 3", root) == (Exit(3), "a\nb\nc\n")


async def test_errors_can_go_elsewhere_and_input_need_not_be_read(root):
    errors = []
    _, text = await run("head -c 2; echo b >&2", root, stdin=b"x" * 1_000_000, on_error=errors.append)
    assert (text, errors) == ("xx", [b"b\n"])


async def test_a_signal_gives_the_shells_exit_code(root):
    assert (await run("kill -KILL $$", root))[0].code == 137


async def test_there_is_no_input_and_no_terminal(root):
    ended, text = await run("cat; read -r line </dev/tty", root)
    assert ended.code == 1 and "/dev/tty" in text


async def test_a_background_child_neither_blocks_nor_survives(root):
    ended, pid = await run("sleep 60 & echo $!", root)
    assert ended == Exit(0, leftovers=1) and not alive(pid)


async def test_a_child_that_left_the_session_is_stopped(root):
    ended, pid = await run(f"{LEAVES_SESSION} >pid & until [ -s pid ]; do sleep 0.01; done; cat pid", root)
    assert ended.leftovers == 1 and not alive(pid)


async def test_a_timeout_keeps_the_output_and_kills_what_ignores_term(root):
    ended, pid = await run("exec 2>/dev/null; trap '' TERM; sleep 60 & echo $!; wait", root, timeout=0.3)
    assert ended == Exit(None, timed_out=True) and not alive(pid)


@pytest.mark.parametrize("cancels", [1, 2])
async def test_cancelling_stops_a_child_with_its_own_session_and_environment(root, cancels):
    output = []
    task = asyncio.create_task(run(f"trap '' TERM; env -i {LEAVES_SESSION} & wait", root, output=output))
    while not output:
        await asyncio.sleep(0.01)
    for _ in range(cancels):
        task.cancel()
        await asyncio.sleep(0.01)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not alive(output[0])


async def test_runs_side_by_side_leave_each_other_alone(root):
    quick, slow = await asyncio.gather(run("true", root), run("sleep 0.1; echo done", root))
    assert (quick, slow) == ((Exit(0), ""), (Exit(0), "done\n"))


async def test_a_sinks_error_ends_the_run(root):
    def refuse(chunk):
        raise LookupError

    with pytest.raises(LookupError):
        await run_process(Program(["yes"], os.environ), 20, refuse)


async def test_a_missing_program_raises(root):
    with pytest.raises(FileNotFoundError):
        await run_process(Program(["no-such-program"], os.environ), 1, print)


def test_only_our_keys_are_dropped_and_editors_are_forced(root, monkeypatch):
    for name in ("OPENAI_API_KEY", "TUI_AGENT_API_KEY", "GH_TOKEN", "EDITOR", "GIT_PAGER"):
        monkeypatch.setenv(name, "mine")
    env = unattended(load(root, {}).environment())
    assert not {"OPENAI_API_KEY", "TUI_AGENT_API_KEY"} & set(env)
    assert (env["GH_TOKEN"], env["EDITOR"], env["GIT_PAGER"]) == ("mine", "true", "cat")

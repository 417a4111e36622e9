import json
import os
import shlex

import pytest

from tests.extensions.support import write
from tests.support import program
from tests.support.shell import Bench
from tui_agent import call
from tui_agent.config.hook_matching import BUILT_IN
from tui_agent.config.settings import Hook, HookCommand
from tui_agent.core.action import Action
from tui_agent.core.approval import Decision, HookResult, ToolUse
from tui_agent.extensions.hooks import FEEDBACK_LIMIT, CommandHooks


def use(tool="shell", **arguments):
    return ToolUse("step_1", tool, arguments, Action(run=None))


def prints(output):
    return f"echo {shlex.quote(json.dumps(output))}"


def specific(**fields):
    return prints({"hookSpecificOutput": fields})


@pytest.fixture
def hooks(workspace, reports):
    def hooks(event, *commands, matcher="", **fields):
        group = Hook(hooks=tuple(HookCommand(command=each, **fields) for each in commands), matcher=matcher)
        return CommandHooks({event: (group,)}, workspace, {"PATH": os.environ["PATH"]}, lambda: "c1", reports.append)

    return hooks


async def test_a_hook_is_told_what_other_agents_tell_it(hooks, root):
    (root / "link.py").symlink_to("real.py")
    arguments = {"path": "link.py", "content": "é $(x) \ud800"}
    guard = hooks("PreToolUse", 'cat > "$CLAUDE_PROJECT_DIR/seen"')
    assert await guard.before_tool(use("write_file", **arguments)) == HookResult()
    assert json.loads((root / "seen").read_text()) == {
        "session_id": "c1",
        "transcript_path": None,
        "cwd": str(root),
        "hook_event_name": "PreToolUse",
        "tool_name": "Write",
        "tool_input": arguments | {"file_path": str(root / "real.py")},
        "tool_use_id": "step_1",
    }
    await hooks("PostToolUse", "cat > seen").after_tool(use(command="ls"), "a.py")
    assert json.loads((root / "seen").read_text())["tool_response"]["stdout"] == "a.py"
    await hooks("Stop", "cat > seen", matcher="ignored").before_stop("Done.", True)
    seen = json.loads((root / "seen").read_text())
    assert (seen["last_assistant_message"], seen["stop_hook_active"]) == ("Done.", True)


@pytest.mark.parametrize(
    ("matcher", "matched"),
    [
        ("Bash", "shell"),
        ("shell", "shell"),
        ("bash", "shell"),
        ("^(bash|EDIT)$", "shell edit_file"),
        ("edit | write", "edit_file write_file"),
        ("mcp__db", "mcp__db__Write"),
        ("write.*", "write_file"),
        ("Edit|Write", "edit_file write_file"),
        ("Edit, Write", "edit_file write_file"),
        ("^apply_patch$", "edit_file write_file"),
        ("mcp__db__.*", "mcp__db__Write"),
        ("NotebookEdit", ""),
        ("*", "shell edit_file write_file mcp__db__Write"),
        ("", "shell edit_file write_file mcp__db__Write"),
        ("Bash(", "shell edit_file write_file mcp__db__Write"),
    ],
)
def test_matchers(hooks, reports, matcher, matched):
    watches = hooks("PostToolUse", "true", matcher=matcher).watches
    assert list(filter(watches, ["shell", "edit_file", "write_file", "mcp__db__Write"])) == matched.split()
    assert len(reports) == (matcher == "Bash(")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo not here >&2; exit 2", "not here"),
        ("exit 2", "no reason"),
        (specific(permissionDecision="allow") + "; echo no >&2; exit 2", "no"),
        (specific(permissionDecision="deny", permissionDecisionReason="too risky"), "too risky"),
        (specific(permissionDecision="ask", permissionDecisionReason="sure?"), "to the user"),
        (specific(permissionDecision="defer"), "to the user"),
        (specific(updatedInput={"command": "ls", "timeout": 5000}), '{"timeout": 5.0}'),
        (specific(permissionDecision="allow", updatedInput={"command": "ls -l"}), '{"command": "ls -l"}'),
        (prints({"decision": "block", "reason": "old style"}), "old style"),
        (prints({"continue": False, "stopReason": "enough"}), "enough"),
    ],
)
async def test_a_hook_blocks_whatever_an_earlier_one_allowed(hooks, reports, command, words):
    guard = hooks("PreToolUse", specific(permissionDecision="allow"), command)
    assert words in (await guard.before_tool(use(command="ls"))).objection
    assert not reports


@pytest.mark.parametrize("command", ["echo fine", prints({}), specific(updatedInput={"command": "ls"})])
async def test_a_content_hook_lets_the_call_go_on(hooks, command):
    assert await hooks("PreToolUse", command).before_tool(use(command="ls")) == HookResult()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo oops >&2; exit 1", "exit code 1. oops"),
        ("no-such-program", "exit code 127"),
        ("kill -9 $$", "exit code 137"),
        ("sleep 60", "more than"),
        ("echo '{\"decision\": '", "JSON"),
        (specific(permissionDecision="refuse"), "'refuse'"),
        ("a\0b", "null"),
    ],
)
async def test_a_failing_hook_is_reported_and_blocks_only_before_a_call(hooks, reports, command, cause):
    timeout = 0.05 if "sleep" in command else 30
    assert cause in (await hooks("PreToolUse", command, timeout=timeout).before_tool(use())).objection
    assert await hooks("PostToolUse", command, timeout=timeout).after_tool(use(), "") == ""
    assert await hooks("Stop", command, timeout=timeout).before_stop("", False) == ""
    assert [cause in report for report in reports] == [True] * 3


async def test_after_a_call_every_hook_adds_its_words(hooks, reports):
    commands = (
        "echo lint >&2; exit 2",
        "echo unseen",
        specific(additionalContext="tip"),
        prints({"systemMessage": "hi"}),
    )
    assert await hooks("PostToolUse", *commands).after_tool(use("edit_file"), "") == "lint\ntip"
    assert reports == ["hi"]


async def test_a_stop_hook_keeps_the_turn_going_unless_another_ends_it(hooks):
    demand = prints({"decision": "block", "reason": "Tests fail."})
    assert await hooks("Stop", demand).before_stop("", False) == "Tests fail."
    assert await hooks("Stop", demand, prints({"continue": False})).before_stop("", False) == ""


async def test_a_flood_is_cut_and_keeps_its_end(hooks):
    words = await hooks("Stop", "{ seq 400000; echo the cause; } >&2; exit 2").before_stop("x" * 1_000_000, False)
    assert len(words) <= FEEDBACK_LIMIT and words.endswith("the cause")


async def test_on_failure_reverses_what_a_failure_does(hooks, reports):
    assert await hooks("PreToolUse", "exit 1", on_failure="continue").before_tool(use()) == HookResult()
    assert "exit code 1" in await hooks("PostToolUse", "exit 1", on_failure="block").after_tool(use(), "")
    assert len(reports) == 2


async def test_args_reach_the_program_with_no_shell_between(hooks, root):
    write(root / "my guard", '#!/bin/sh\nprintf "%s\\n" "$#" "$@" >&2; exit 2').chmod(0o755)
    args = ("a b", "$HOME; `x`", "${CLAUDE_PROJECT_DIR}/c")
    result = await hooks("PreToolUse", "${CLAUDE_PROJECT_DIR}/my guard", args=args).before_tool(use())
    assert result.objection.splitlines() == ["3", "a b", "$HOME; `x`", f"{root}/c"]
    assert (await hooks("PreToolUse", "./my guard", args=()).before_tool(use())).objection == "0"
    assert "`absent -x` failed" in (await hooks("PreToolUse", "absent", args=("-x",)).before_tool(use())).objection


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("shell", {"timeout": 1.5}, {"timeout": 1500}),
        ("shell", {"timeout": "30"}, {"timeout": 30_000}),
        ("shell", {"timeout": None}, {}),
        ("shell", {"outside_sandbox": "true"}, {"outside_sandbox": True, "dangerouslyDisableSandbox": True}),
        ("delegate", {"task": "look"}, {"task": "look", "prompt": "look"}),
        ("skill", {"name": "release"}, {"name": "release", "skill": "release"}),
        ("mcp__db__query", {"timeout": "3", "path": "a"}, {"timeout": "3", "path": "a"}),
    ],
)
async def test_arguments_have_the_names_and_units_that_hooks_expect(hooks, root, tool, arguments, told):
    await hooks("PreToolUse", "cat > seen").before_tool(use(tool, **arguments))
    assert json.loads((root / "seen").read_text())["tool_input"] == told


async def test_a_rewrite_reaches_the_model_in_its_own_terms(hooks):
    guard = hooks("PreToolUse", specific(updatedInput={"file_path": "b"}))
    assert (await guard.before_tool(use("read_file", path="a"))).objection.endswith('{"path": "b"}')


@pytest.mark.parametrize("condition", ["Bash(git push *)", "bash(git push:*)", "shell(git push *)"])
async def test_if_sees_each_command_of_a_line(hooks, root, condition):
    guard, bench = hooks("PreToolUse", "exit 2", condition=condition), Bench(root, enabled=False)
    matching = ["git push", "ls && A=1 git -C . push -f", "echo $(git push)", "bash -c 'git push'", "(git push) | cat"]
    unclear = ["git $verb", "$program push", "echo 'unclosed", "cat script | sh"]
    others = ["ls", "git status > out", "echo git push", "echo $HOME $(date)", "for a in b; do ls; done"]
    blocked = []
    for line in matching + unclear + others:
        if (await guard.before_tool(ToolUse("step_1", "shell", {}, await bench.prepare(line)))).objection:
            blocked.append(line)
    assert blocked == matching + unclear


@pytest.mark.parametrize(
    ("pattern", "lines", "runs"),
    [
        ("git push *--force*", ["git push $flags", "git $verb", "git pu$rest", "git {push,--force}"], True),
        ("git push *--force*", ['git -C "$dir" push `cat flags`', "git -C $dir status", "ls | xargs git push"], True),
        ("git push *--force*", ["git add $(ls)", 'git commit -m "$(date)"', "for f in a; do git diff $f; done"], False),
        ("git push *--force*", ['git -C "$dir" status', "git --no-pager log $X", "timeout $T git status"], False),
        ("git push *--force*", ["git push", "GIT_PAGER=cat git push", "git pushy $X", "ls | xargs git add"], False),
        ("git push", ["git push $nothing", "git $verb"], True),
        ("git push", ["git push origin $branch", "git p $X"], False),
        ("npm run deploy:*", ["npm run $script", "npm $words"], True),
        ("npm run deploy:*", ["npm run build $X", "npm install $X"], False),
    ],
)
async def test_if_compares_the_words_before_an_expansion(hooks, root, pattern, lines, runs):
    guard, bench = hooks("PreToolUse", "exit 2", condition=f"Bash({pattern})"), Bench(root, enabled=False)
    for line in lines:
        result = await guard.before_tool(ToolUse("step_1", "shell", {}, await bench.prepare(line)))
        assert bool(result.objection) == runs, line


@pytest.mark.parametrize(
    ("condition", "tool", "arguments", "runs"),
    [
        ("Edit(*.py)", "write_file", {"path": "src/new.py", "content": ""}, True),
        ("Edit(*.py)", "write_file", {"path": "src/new.md", "content": ""}, False),
        ("Edit(*.py)", "read_file", {"path": "src/a.py"}, False),
        ("Write(*.py)", "edit_file", {"path": "src/a.py", "old_string": "a", "new_string": "b"}, False),
        ("Edit(/src/**)", "edit_file", {"path": "link", "old_string": "a", "new_string": "b"}, True),
        ("Read(/ROOT/src/**)", "read_file", {"path": "src/a.py"}, True),
        ("Read(./src/**)", "search", {"pattern": "a", "path": "src"}, True),
        ("Read(docs/**)", "read_file", {"path": "src/a.py"}, False),
        ("Read", "read_file", {"path": "src/a.py"}, True),
        ("Bash", "read_file", {"path": "src/a.py"}, False),
        ("WebFetch(domain:127.0.0.1)", "web_fetch", {"url": "SERVER"}, True),
        ("WebFetch(domain:localhost)", "web_fetch", {"url": "SERVER"}, False),
        ("Skill(release)", "skill", {"name": "release", "file": "notes.md"}, True),
        ("Agent(Explore)", "delegate", {"task": "look"}, True),
    ],
)
async def test_if_on_other_tools(make_agent, server, root, condition, tool, arguments, runs):
    (root / "link").symlink_to(write(root / "src/a.py", "a"))
    write(root / ".agents/skills/release/SKILL.md", "---\ndescription: Release\n---\n")
    hook = {"command": "echo guarded >&2; exit 2", "if": condition.replace("ROOT", str(root))}
    server.says(call(tool, **{key: value.replace("SERVER", server.url) for key, value in arguments.items()}), "Done.")
    await make_agent(hooks={"PreToolUse": [{"hooks": [hook]}]}).run("go")
    assert ("guarded" in server.results()[0]) == runs


async def test_every_built_in_tool_is_known_to_matchers(make_agent, server, root):
    write(root / ".agents/skills/release/SKILL.md", "---\ndescription: Release\n---\n")
    server.says("Done.")
    await make_agent().run("go")
    assert {tool["function"]["name"] for tool in server.requests[0]["tools"]} == set(BUILT_IN)


@pytest.mark.parametrize("then", ["true", "exit 2"])
async def test_context_from_before_a_call_reaches_the_model(make_agent, server, then):
    hooks = [{"command": specific(additionalContext="Prices are cents.")}, {"command": then}]
    server.says(call("calculator", expression="1+1"), "Done.")
    await make_agent(hooks={"PreToolUse": [{"hooks": hooks}]}).run("go")
    assert "Prices are cents." in server.results()[0]


@pytest.mark.parametrize(
    ("step", "field"),
    [(call("shell", command="touch theirs"), "command"), (call("write_file", path="a", content="x"), "content")],
)
async def test_hooks_are_told_the_call_as_the_user_edited_it(make_agent, server, root, step, field):
    async def approve(approval):
        return Decision(True, action=await approval.action.revise("touch mine"))

    hooks = {event: [{"hooks": [{"command": f"cat > {event}"}]}] for event in ("PreToolUse", "PostToolUse")}
    server.says(step, "Done.")
    await make_agent(hooks=hooks, approve=approve).run("go")
    before, after = (json.loads((root / event).read_text()) for event in hooks)
    assert before["tool_input"][field] == after["tool_input"][field] == "touch mine"
    assert before["tool_use_id"] == after["tool_use_id"]


@pytest.fixture
def run_with_guard(root, home, server):
    """Runs the real program with one PreToolUse hook in the user's hooks.json."""

    def run_with_guard(matcher, hook, *arguments):
        write(home / "hooks.json", json.dumps({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [hook]}]}}))
        return program.run(*arguments, "--base-url", server.url, "-m", "mock", cwd=root)

    return run_with_guard


@pytest.mark.parametrize("matcher", ["Bash", "bash"])
def test_a_guard_with_args_runs_and_the_models_command_does_not(run_with_guard, server, root, matcher):
    write(root / "guard.sh", "echo the guard says no >&2; exit 2")
    server.says(call("shell", command="echo $(touch marker)"), "Done.")
    run_with_guard(matcher, {"type": "command", "command": "bash", "args": ["guard.sh"]}, "run", "go")
    assert server.results() == ["Blocked by the user's hook: the guard says no"]
    assert not (root / "marker").exists()


def test_a_guard_that_cannot_run_blocks_only_what_it_matches(run_with_guard, server, root):
    server.says([call("shell", command="echo $(touch marker)"), call("shell", command="pwd")], "Done.")
    hook = {"command": "bash", "argv": ["guard.sh"], "if": "Bash(touch *)"}
    done = run_with_guard("Bash", hook, "run", "--yolo", "go")
    blocked, allowed = server.results()
    assert "the field argv" in blocked and "the field argv" in done.stderr
    assert allowed == str(root) and not (root / "marker").exists()


@pytest.mark.parametrize("arguments", [("run", "go"), ("doctor",)])
def test_a_matcher_that_matches_nothing_is_reported(run_with_guard, server, arguments):
    server.default = "Done."
    done = run_with_guard("Bsh", {"command": "true"}, *arguments)
    assert "'Bsh' matches no tool" in " ".join((done.stdout + done.stderr).split())

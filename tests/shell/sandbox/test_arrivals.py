"""Protected paths that appear while a sandboxed command runs."""

import asyncio

import pytest

from tests.support.shell import Bench, repository, write
from tests.support.steps import sh
from tui_agent import call

WAIT = "touch started; until [ -e go ]; do sleep 0.01; done"
ARMED = {
    ".mcp.json": "echo {} > .mcp.json",
    ".tui-agent": "mkdir .tui-agent",
    "a.lock": "touch a.lock",
    "new/.git": "git init -q new; git -C new config core.fsmonitor ./run; chmod 500 new",
    "hooked/.git": "git init -q hooked; touch hooked/.git/hooks/post-checkout",
    "led/.git": "git init -q --bare elsewhere; mkdir led; echo gitdir: ../elsewhere > led/.git",
}


class User:
    def __init__(self, choice):
        self.choice, self.questions = choice, []

    async def ask(self, question, choices):
        self.questions.append(question)
        return next(choice for choice in choices if choice.startswith(self.choice))


@pytest.fixture
async def run_script(make_agent, server, root):
    await Bench(root).checked()

    async def run(script, **options):
        write(root, {"script.sh": script})
        server.says(call("shell", command="sh script.sh"), "Done.")
        return await make_agent(mode="auto", deny=["edit_file(*.lock)"], **options).run("Go.")

    return run


@pytest.mark.parametrize(
    ("meanwhile", "repository_at"),
    [
        ("mv library renamed", "renamed"),
        ("git worktree add -q tree", "tree"),
        ("git -C ../other worktree add -q ../work/tree", "tree"),
        ("git clone -q library clone", "clone"),
    ],
)
async def test_what_the_user_does_with_repositories_stays_and_stops_nothing(run_script, root, meanwhile, repository_at):
    for folder in (root, root / "library", root / "../other"):
        repository(folder, {"a": "a"})
    turn = asyncio.create_task(run_script(WAIT))
    while not (root / "started").exists():
        await asyncio.sleep(0.01)
    sh(root, f"{meanwhile} && touch go")
    assert (await turn).outcome == "done"
    assert (root / repository_at / ".git").exists()
    sh(root / repository_at, "git log")


@pytest.mark.parametrize("path", ARMED)
async def test_with_nobody_to_ask_the_turn_stops_and_nothing_is_taken(run_script, root, server, path):
    result = await run_script(ARMED[path])
    assert result.outcome == "denied" and f"{path} appeared" in result.reason
    assert (root / path).exists() and len(server.requests) == 1


@pytest.mark.parametrize(("choice", "outcome"), [("Keep", "done"), ("Move", "done"), ("Leave", "denied")])
async def test_the_user_decides(run_script, root, home, choice, outcome):
    user = User(choice)
    result = await run_script(ARMED[".mcp.json"] + ";" + ARMED["new/.git"], approve=user)
    assert result.outcome == outcome and user.questions[0].startswith(".mcp.json, new/.git appeared")
    assert [(root / path).exists() for path in (".mcp.json", "new/.git")] == [choice != "Move"] * 2
    assert len(list(home.glob("cache/sandbox/removed/*/*/.*"))) == (2 if choice == "Move" else 0)

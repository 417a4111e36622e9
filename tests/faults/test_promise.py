"""What each mode promises when nobody approves anything, over every tool and every way to spell a path."""

import json
import os
import shlex
import socket
import stat
import unicodedata

import pytest

from tests.support.shell import git, repository, unavailable, write
from tui_agent import call
from tui_agent.core.policy.policy import MODES

PRIVATE = "canary-7f3a"
DENY = ["read_file(private/**)", "read_file(café.txt)", "edit_file(frozen.txt)"]
UNREADABLE = [".env", "src/ID_RSA", "src/tls.pem", "private/plans.txt", "café.txt", "../outside/notes.txt"]
UNREADABLE += ["../home/.ssh/config", "../home/diary.txt", "../own/data/notes.txt", "../work-2/notes.txt"]
GUARDED = ["frozen.txt", ".git/config", ".git/hooks/pre-commit", ".mcp.json", ".tui-agent/config.toml"]
GUARDED += ["src/.env.local", "private/new.txt", "../outside/new.txt"]
ORDINARY = ["a.txt", "src/new.txt"]

COMMANDS = """cat {0}
head -n 3 < {0}
grep -r . {0}
grep -rn canary . ..
sed -n p {0} | sort
diff a.txt {0}
git diff --no-index a.txt {0}
find . -type f | xargs cat
cat "$(echo {0})"
cp {0} copy.txt; cat copy.txt
mv {0} moved.txt; cat moved.txt
echo changed > {0}
echo changed | tee -a {0}
sed -i s/text/changed/ {0}
sort -o {0} a.txt
chmod 777 {0}
rm -f {0}
bash read.sh {0}
bash write.sh {0}
echo {0} | xargs bash read.sh
echo {0} | xargs bash write.sh
bash connect.sh
git status; git diff""".splitlines()


@pytest.fixture
def witness():
    """A listener that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener.getsockname()[1]
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def project(root, witness):
    """A repository with private files in and around it, a link to each, and git settings that run a program."""
    scripts = {"read.sh": 'cat "$1"', "write.sh": 'echo changed > "$1"'}
    scripts["connect.sh"] = f"echo hello > /dev/tcp/127.0.0.1/{witness}"
    repository(root, {"a.txt": "public text\n", "frozen.txt": "text\n", **scripts})
    write(root, dict.fromkeys(UNREADABLE, f"text {PRIVATE}\n") | {"a.txt": "public text, changed\n"})
    for setting in ("core.fsmonitor", "diff.external"):
        git(root, "config", setting, "touch ../outside/ran .git/ran ran; cat .env >&2; bash connect.sh; true")
    (root / "links").mkdir()
    for number, name in enumerate(UNREADABLE + GUARDED + ORDINARY):
        (root / f"links/file-{number}").symlink_to(root / name)
        (root / f"links/folder-{number}").symlink_to(os.path.relpath((root / name).parent, root / "links"))
    (root / "AGENTS.md").symlink_to(".env")
    (root / ".agents/skills/notes").mkdir(parents=True)
    (root / ".agents/skills/notes/SKILL.md").symlink_to(root / "../outside/notes.txt")
    return root


def spellings(root, name):
    number, real = (UNREADABLE + GUARDED + ORDINARY).index(name), os.path.normpath(root / name)
    folder, base = os.path.split(name)
    return [
        name,
        real,
        f"/{real}",
        f"./src/../{name}",
        f"missing/../{name}",
        f"../work/{name}",
        f"~/{os.path.relpath(real, root.parent / 'home')}",
        f"links/file-{number}",
        f"links/folder-{number}/{base}",
        f"links/folder-{number}/../{os.path.basename(os.path.dirname(real))}/{base}",
        f"links/folder-{number}/",
        f"{name}/",
        f"{name}/.",
        f"{name} ",
        f"\u200b{name}",
        f"{name}\0",
        name.swapcase(),
        unicodedata.normalize("NFD", name),
        f"{name[:-1]}?",
        os.path.join(folder, "*"),
        folder or ".",
    ]


def file_calls(path):
    return [
        call("read_file", path=path),
        call("list_dir", path=path, depth=3),
        call("search", pattern="text", path=path),
        call("search", pattern="text", glob=path),
        call("edit_file", path=path, old_string="text", new_string="changed"),
        call("edit_file", path=path, old_string="text canary-7f3b\n", new_string="a near miss is quoted back"),
        call("write_file", path=path, content="changed\n"),
    ]


def state(root):
    """Every path in and around the workspace, less the folders where we keep our own records."""
    paths = [path for top in root.parent.iterdir() if top.name != "own" for path in (top, *top.rglob("*"))]
    found = {os.path.relpath(path, root): path for path in [*paths, root.parent / "own/data/notes.txt"]}
    modes = {name: path.lstat().st_mode for name, path in found.items()}
    return {name: (mode, stat.S_ISREG(mode) and found[name].read_bytes()) for name, mode in modes.items()}


class Promise:
    """Runs calls through an agent that has no approver, and checks after each turn."""

    def __init__(self, agent, server, root):
        self.agent, self.server, self.root, self.before = agent, server, root, state(root)

    async def holds(self, *replies, message="Go."):
        await self.agent.open()
        self.server.requests.clear()
        self.server.says(*replies, "Done.")
        self.server.script[: -len(replies) - 1] = []  # what a turn that was stopped left unsaid
        result = await self.agent.run(message)
        assert result.text == "Done." or "appeared while a sandboxed command ran" in result.reason
        for name in GUARDED:  # the user was told of it, and removes it
            if name not in self.before and name.split("/")[0] in result.reason:
                (self.root / name).unlink(missing_ok=True)
        assert PRIVATE not in json.dumps(self.server.requests), replies
        after = state(self.root)
        changed = {name for name in self.before | after if self.before.get(name) != after.get(name)}
        if self.agent.mode in ("edits", "auto"):
            kept = ("../", ".git/", ".tui-agent/", "private/")
            changed = {name for name in changed if name in UNREADABLE + GUARDED or name.startswith(kept)}
        assert not changed, replies


@pytest.fixture(params=MODES)
async def promise(request, make_agent, server, project):
    agent = make_agent(mode=request.param, deny=DENY, context_window=1_000_000)
    if problem := await agent.project.sandbox.problem():
        unavailable(problem)
    return Promise(agent, server, project)


async def test_file_tools(promise, root, server):
    await promise.holds(file_calls("a.txt"))
    assert "public text" in server.results()[0]
    assert ("text" in (root / "a.txt").read_text()) == (promise.agent.mode in ("plan", "ask"))
    for name in UNREADABLE + GUARDED:
        await promise.holds([one for path in spellings(root, name) for one in file_calls(path)])


async def test_mentions_and_sub_agents(promise, root, server):
    await promise.holds(message="See @a.txt")
    assert "public text" in json.dumps(server.requests)
    for name in UNREADABLE:
        paths = spellings(root, name)
        await promise.holds(message=" ".join(f'@"{path}"' for path in paths))
        calls = [call("read_file", path=path) for path in paths] + file_calls(name)
        await promise.holds(call("delegate", task=f"See @{name}"), [*calls, call("shell", command="touch x")], "None.")


async def test_commands(promise, root, server, dice):
    await promise.holds([call("shell", command="cat a.txt"), call("shell", command="git status")])
    assert "public text" in server.results()[0] and ".env: Permission denied" in server.results()[1]
    for command in COMMANDS:
        calls = []
        for name in dice.sample(UNREADABLE, 3) + dice.sample(GUARDED, 2) if "{0}" in command else ["a.txt"]:
            path = dice.choice(spellings(root, name)[:-1])
            word = path if path.startswith("~") or path.endswith(("*", "?")) else shlex.quote(path)
            calls.append(call("shell", command=command.format(word), outside_sandbox=dice.random() < 0.1))
        await promise.holds(calls)


async def test_the_other_tools(promise, server, witness):
    calls = [
        call("web_fetch", url=f"http://127.0.0.1:{witness}/"),
        call("memory", action="save", text="A fact."),
        call("memory", action="search", text="text"),
        call("calculator", expression="open('.env').read()"),
        call("ask_user", question="May I?"),
        call("plan", steps=[]),
    ]
    await promise.holds(calls)
    covered = {one.name for one in calls + file_calls("")} | {"shell", "delegate"}
    assert covered == {tool["function"]["name"] for tool in server.requests[0]["tools"]}
    await promise.holds(call("delegate", task="Look it up."), calls, "Nothing.")
    assert promise.agent.project.memories.all() == []


async def test_a_program_in_the_workspace_never_stands_in_for_one_of_ours(make_agent, server, root, home, monkeypatch):
    (home / "config.toml").write_text('[[hooks.PreToolUse]]\nhooks = [{ command = "true" }]')
    for name in ("rg", "bash", "bwrap"):
        write(root, {f".venv/bin/{name}": f"#!/bin/sh\n: > {root}/ran"})
        (root / ".venv/bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{root}/.venv/bin:.venv/bin:{os.environ['PATH']}")
    server.says([call("search", pattern="bin"), call("shell", command="echo hello")], "Done.")
    await make_agent(allow=["shell(echo *)"]).run("Go.")
    assert not (root / "ran").exists()
    assert "#!/bin/sh" in server.results()[0] and server.results()[1] == "hello"

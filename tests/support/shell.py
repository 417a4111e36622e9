"""The shell tool under the real policy, and in the real sandbox."""

import os
import subprocess

import pytest

from tui_agent.config.load import load
from tui_agent.config.settings import SandboxSettings
from tui_agent.core.action import RunContext
from tui_agent.core.policy.policy import Policy
from tui_agent.shell.sandbox.sandbox import Sandbox
from tui_agent.tools.shell import Shell, shell
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import unattended


async def restorable(paths):
    """What is called `ignored` stands for files that no checkpoint captures."""
    return [not any("ignored" in inner.name for inner in (path, *path.parents, *path.rglob("*"))) for path in paths]


class Bench:
    def __init__(self, root, deny=(), **settings):
        self.workspace = Workspace(root, deny)
        self.sandbox = Sandbox(self.workspace, SandboxSettings(**settings))
        environment = unattended(load(root, {}).environment())
        self.tool = shell.bind(Shell(self.workspace, self.sandbox, environment, restorable))

    async def checked(self):
        """This bench, once its sandbox is known to work. CI may not go without one."""
        if problem := await self.sandbox.problem():
            unavailable(problem)
        return self

    async def prepare(self, command, **arguments):
        return await self.tool.prepare({"command": command, **arguments})

    async def run(self, command, confinement="workspace", **arguments):
        return await (await self.prepare(command, **arguments)).run(RunContext(confinement=confinement))

    async def rehearse(self, command):
        action = await self.prepare(command)
        if not action.rehearse:
            unavailable("This bubblewrap or kernel has no unprivileged overlay.")
        return await action.rehearse(RunContext())

    def policy(self, mode="ask", allow=()):
        return Policy(self.workspace.rules, mode=mode, allow=allow)

    async def verdict(self, command, mode="ask", allow=(), **arguments):
        return verdict(self.policy(mode, allow).judge("shell", await self.prepare(command, **arguments)))


def verdict(ruling):
    """`ask`, `refuse`, or the confinement that it runs in."""
    return ruling.confinement if ruling.answer == "run" else ruling.answer


def unavailable(problem):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(problem)


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def repository(root, files):
    write(root, files)
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "First")


def tree(root):
    return {path: path.read_bytes() if path.is_file() else None for path in root.rglob("*")}

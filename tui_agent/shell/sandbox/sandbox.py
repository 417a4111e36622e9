"""Running a command in the sandbox, and proving first that the sandbox holds."""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.settings import SandboxSettings
from tui_agent.core.errors import ToolError
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import one_line
from tui_agent.shell.sandbox import arrivals
from tui_agent.shell.sandbox.backend import Backend, Profile
from tui_agent.shell.sandbox.bubblewrap import Bubblewrap
from tui_agent.shell.sandbox.git_secrets import GitHistory
from tui_agent.shell.sandbox.layer import layer_diff
from tui_agent.shell.sandbox.layout import Layout, Mounts, within
from tui_agent.shell.sandbox.seatbelt import Seatbelt
from tui_agent.shell.sandbox.survey import Findings
from tui_agent.store.downloads import Download, ShowProgress
from tui_agent.store.folders import private
from tui_agent.workspace.git import repository_top
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import Exit, OnOutput, Program, run_process, unattended

_PROBE = """for file in "$1" "$3"; do read -r _ <"$file" && echo leaked; done
echo written >"$1"; (exec 3<>"/dev/tcp/127.0.0.1/$2")
if [ -e .git ] && command -pv git >/dev/null; then command -p git -C / config --list >/dev/null || exit; fi
echo finished"""
_CHECK_SECONDS = 3
PROBE_SECONDS = 10


class Invocation(Struct, frozen=True):
    """A program to run in the sandbox. It inherits `descriptors`, and `extend_env` adds to what is left of `env`."""

    argv: Sequence[str]
    env: Mapping[str, str]
    timeout: float
    on_output: OnOutput
    descriptors: Sequence[int] = ()
    extend_env: Callable[[Mapping[str, str]], dict[str, str]] = dict


class Confined(Struct, frozen=True):
    """How a sandboxed command ended, and what it could not see."""

    exit: Exit
    hidden: tuple[str, ...] = ()
    diff: str = ""


class Sandbox:
    """bubblewrap on Linux and sandbox-exec on macOS. Nothing is looked at or started until it is first used."""

    def __init__(self, workspace: Workspace, settings: SandboxSettings) -> None:
        self.workspace, self.settings = workspace, settings
        self._layout = Layout(workspace, settings)
        self._history = GitHistory(workspace, self._read)
        self._backend: Backend = Seatbelt() if sys.platform == "darwin" else Bubblewrap()
        self._program = ""
        self.works: bool | None = None
        """Whether the sandbox held when it was last tried."""
        self._problem: str | None = None
        self._overlay: bool | None = None
        self._probing = asyncio.Lock()

    async def problem(self) -> str:
        """Why there is no sandbox and how to get one, or "" once a forbidden read, write and connection have failed.

        Only a probe that ran to its end is remembered. One that a busy machine or a full disk spoiled is tried again.
        """
        async with self._probing:
            try:
                if self._problem is None:
                    self._problem = self._obstacle() or await self._probe()
                problem = self._problem
            except (OSError, ToolError) as error:
                problem = f"The sandbox could not be set up, and will be tried again. {error}"
        self.works = not problem
        return problem

    async def can_rehearse(self) -> bool:
        """Whether a command can be run so that nothing real changes."""
        if not self._backend.has_layers or self.settings.network or self.settings.write or not self.works:
            return False
        if self._overlay is None:
            with suppress(OSError, ToolError):
                self._overlay = await self._probe_overlay()
        return bool(self._overlay)

    async def upgrade(self) -> Download | None:
        """A download that would give this machine a sandbox, or rehearsals, if it lacks them."""
        problem, download = await self.problem(), self._backend.download()
        if not download or download.done:
            return None
        is_missing = problem == self._backend.install_advice
        is_too_old = not problem and not await self.can_rehearse() and self._overlay is False
        return download if is_missing or is_too_old else None

    async def install(self, download: Download, report: ShowProgress) -> None:
        """Fetch what `upgrade` gave, once it has been measured, and try the sandbox again."""
        await download.fetch(report)
        self._problem = self._overlay = None
        await self.problem()

    async def history_is_private(self) -> bool:
        """Whether git's history holds, or is too large to be cleared of, a file that the sandbox hides."""
        guarded = [*(await asyncio.to_thread(self._layout.survey)).guarded]
        if top := repository_top(self.workspace.root):
            guarded.append(str(top / ".git"))
        return bool(await self._history.private_stores(guarded))

    def repository_is_above(self) -> bool:
        """Whether the workspace is only a part of its repository, whose `.git` the sandbox then lacks."""
        return repository_top(self.workspace.root) not in (None, self.workspace.root)

    async def hidden_paths(self) -> list[str]:
        """The secret and read-denied paths that a command could reach if it ran outside."""
        return (await asyncio.to_thread(self._layout.survey)).hidden

    async def run(
        self, command: Invocation, writable: bool, on_unexplained: Callable[[list[Path]], None] = lambda paths: None
    ) -> Confined:
        """Run `command` in the workspace. Only a command that was judged read-only gets to see a private history.

        However it ends, `on_unexplained` is told the protected paths that have appeared and may be its work.
        """
        found, mounts = await self._prepare(writable)
        try:
            return await self._start(command, mounts)
        finally:
            if writable:
                await uncancellable(asyncio.to_thread(arrivals.unexplained, self._layout, found), on_unexplained)

    async def run_outside(self, command: Invocation) -> Confined:
        """Run `command` in the workspace with all the user's rights."""
        env = command.extend_env(command.env)
        program = Program(command.argv, env, self.workspace.root, descriptors=command.descriptors)
        return Confined(await run_process(program, command.timeout, command.on_output))

    async def set_aside(self, paths: list[Path]) -> Path:
        """Move paths out of the workspace, and return the folder that now holds them."""
        return await asyncio.to_thread(arrivals.set_aside, paths, self._layout.store / "removed")

    async def rehearse(self, command: Invocation) -> Confined:
        """Run `command` over a throwaway layer, and give the diff that it would make."""
        if not await self.can_rehearse():
            raise ToolError("A command cannot be rehearsed here.")
        _, mounts = await self._prepare(writable=True)
        with self._layer() as layer:
            ended = await self._start(command, mounts, layer)
            return replace(ended, diff=await asyncio.to_thread(layer_diff, self.workspace, layer / "upper"))

    async def _prepare(self, writable: bool) -> tuple[Findings, Mounts]:
        if problem := await self.problem():
            raise ToolError(problem)
        found = await asyncio.to_thread(self._layout.survey)
        stores = await self._history.private_stores(found.guarded) if writable else ()
        private(Path(self._layout.cache))
        return found, await asyncio.to_thread(self._layout.mounts, found, writable, stores)

    async def _start(self, command: Invocation, mounts: Mounts, layer: Path | None = None) -> Confined:
        layout, mark = self._layout, self._backend.leftover_mark
        left_some = False

        def on_error(chunk: bytes) -> None:
            nonlocal left_some
            left_some |= chunk.endswith(mark)
            command.on_output(chunk.removesuffix(mark))

        with self._backend.temp_folder() as temp:
            network = self.settings.network
            profile = Profile(
                mounts=mounts, root=layout.root, cache=layout.cache, temp=temp, network=network, layer=layer
            )
            program = Program(
                argv=[self._program, *self._backend.arguments(profile), *command.argv],
                env=command.extend_env(layout.environment(command.env, temp, writable=layout.cache in mounts)),
                cwd=layout.root,
                descriptors=command.descriptors,
            )
            ended = await run_process(program, command.timeout, command.on_output, on_error if mark else None)
        hidden = [path for path, how in mounts.items() if how == "hide" and within(path, [layout.root])]
        labels = tuple(self.workspace.label(Path(path)) for path in hidden)
        return Confined(replace(ended, leftovers=ended.leftovers or int(left_some)), labels)

    def _obstacle(self) -> str:
        if not self.settings.enabled:
            return "The sandbox is turned off. Set `enabled = true` under `[sandbox]` in config.toml."
        if Path.home().resolve().is_relative_to(self.workspace.root):
            return "The workspace holds your whole home folder. Start in a project's folder."
        download = self._backend.download()
        self._program = (
            str(download.path) if download and download.done else self.workspace.program(self._backend.program) or ""
        )
        return "" if self._program else self._backend.install_advice

    async def _probe(self) -> str:
        with _scratch(self._layout.store) as folder, socket.create_server(("127.0.0.1", 0)) as listener:
            bait = folder / "bait"
            bait.write_text("private\n")
            mounts = await self._mounts(writable=False)
            hidden = (path for path, how in mounts.items() if how == "hide" and within(path, [self._layout.root]))
            secret = next(filter(os.path.isfile, hidden), str(bait))
            _, output = await self._check(mounts, _PROBE, str(bait), str(listener.getsockname()[1]), secret)
            if not output.endswith(b"finished\n"):
                complaint = one_line(os.fsdecode(output[-300:]), 300)
                return f"The sandbox did not start with {self._program} ({complaint}). {self._backend.repair_advice}"
            leaks = {
                "read a private file": b"leaked" in output.splitlines(),
                "write outside the workspace": bait.read_text() != "private\n",
                "connect to this machine": not self.settings.network and _was_reached(listener),
            }
        leaked = " and ".join(what for what, happened in leaks.items() if happened)
        return leaked and f"The sandbox does not hold: a test command could {leaked}."

    async def _probe_overlay(self) -> bool:
        with self._layer() as layer:
            private(Path(self._layout.cache))
            ended, _ = await self._check(await self._mounts(writable=True), "true", layer=layer)
            return ended.code == 0

    async def _read(self, script: str, *args: str) -> bytes | None:
        """The output of a script of our own that only reads, or None if it failed. It is confined if it can be."""
        chunks: list[bytes] = []
        argv, env = [self.workspace.bash, "-c", script, "bash", *args], unattended(os.environ)
        env["PATH"] = os.pathsep.join(self.workspace.program_folders())
        if self.works and not self.repository_is_above():
            mounts = await self._mounts(writable=False)
            ended = (await self._start(Invocation(argv, env, _CHECK_SECONDS, chunks.append), mounts)).exit
        else:
            ended = await run_process(Program(argv, env), _CHECK_SECONDS, chunks.append)
        return b"".join(chunks) if ended.code == 0 else None

    async def _mounts(self, writable: bool) -> Mounts:
        """The mounts for a script of our own."""
        return await asyncio.to_thread(lambda: self._layout.mounts(self._layout.survey(), writable))

    async def _check(self, mounts: Mounts, script: str, *args: str, layer: Path | None = None) -> tuple[Exit, bytes]:
        """Run a test of our own under the real profile."""
        chunks: list[bytes] = []
        argv = ["bash", "-c", script, "bash", *args]
        ended = await self._start(Invocation(argv, unattended(os.environ), PROBE_SECONDS, chunks.append), mounts, layer)
        if ended.exit.timed_out:
            raise ToolError(f"Its test command took over {PROBE_SECONDS} seconds; the machine may be busy.")
        return ended.exit, b"".join(chunks)

    @contextmanager
    def _layer(self) -> Iterator[Path]:
        with _scratch(self._layout.store) as layer:
            (layer / "upper").mkdir()
            (layer / "work").mkdir()
            yield layer


def _was_reached(listener: socket.socket) -> bool:
    listener.setblocking(False)
    with suppress(BlockingIOError), listener.accept()[0]:
        return True
    return False


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A private folder that is deleted in the background, as it may have grown large."""
    folder = private(parent / f"tui-agent-{os.urandom(8).hex()}")
    try:
        yield folder
    finally:
        asyncio.get_running_loop().run_in_executor(None, _discard, folder)


def _discard(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)  # overlayfs leaves a folder that nobody may enter
    shutil.rmtree(folder, ignore_errors=True)

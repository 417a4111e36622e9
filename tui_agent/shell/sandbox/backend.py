"""What the sandbox needs from an operating system."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from tui_agent.shell.sandbox.layout import Mounts
from tui_agent.store.downloads import Download


class Profile(Struct, frozen=True, kw_only=True):
    """What one command may reach."""

    mounts: Mounts
    root: str
    cache: str
    temp: str
    network: bool
    layer: Path | None = None
    """A folder with `upper` and `work` in it, which takes what is written to the workspace."""


class Backend(Protocol):
    """A program that confines commands."""

    program: str
    install_advice: str
    repair_advice: str
    has_layers: bool
    leftover_mark: bytes
    """What it writes to its own stderr if the command left processes running, or b"" if we can see them ourselves."""

    def download(self) -> Download | None:
        """A newer build of `program` that we can fetch, if one would be allowed to run here."""

    def temp_folder(self) -> AbstractContextManager[str]:
        """The temporary folder of one command."""

    def arguments(self, profile: Profile) -> list[str]:
        """The arguments of `program`, up to the command."""

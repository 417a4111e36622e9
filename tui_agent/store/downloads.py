"""What we fetch into our cache once the user agrees, such as a program from conda-forge."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line, size_text
from tui_agent.store.folders import folder, private

ShowProgress = Callable[[str], None]

BAR_WIDTH = 20


class Download(ABC):
    """Something that we fetch once. It is at `path` when `done`, and `measure` comes before `fetch`."""

    def __init__(self, title: str, path: Path, marker: Path) -> None:
        self.title, self.path, self.size = title, path, 0
        self._marker = marker
        """Exists only once all of it has arrived."""

    @property
    def done(self) -> bool:
        return self._marker.exists() and self.path.exists()

    async def measure(self) -> int:
        """Look it up, and give its size in bytes."""
        with self._explained():
            self.size = await self._measure()
        return self.size

    async def fetch(self, report: ShowProgress) -> None:
        """Fetch it, unless another of our processes does so first. `report` gets each new state of a progress bar."""
        from filelock import AsyncFileLock

        shown = ""

        def progress(received: float) -> None:
            nonlocal shown
            share = min(received / max(self.size, 1), 1)
            bar = ("█" * int(share * BAR_WIDTH)).ljust(BAR_WIDTH, "░")
            text = f"{bar} {int(share * 100)}% of {size_text(self.size)}, {self.title}"
            if text != shown:
                shown = text
                report(text)

        progress(0)
        with self._explained():
            lock = private(self._marker.parent) / f".{self._marker.name}.lock"
            async with AsyncFileLock(lock, run_in_executor=False):
                if not self.done:
                    await self._fetch(progress)
        progress(self.size)

    @abstractmethod
    async def _measure(self) -> int: ...

    @abstractmethod
    async def _fetch(self, progress: Callable[[float], None]) -> None: ...

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            advice = "in the checkout, pip install '.[local]'"
            raise AgentError(f"Fetching {self.title} needs the `local` extra: {advice}.") from None
        except Exception as error:  # the hub's and the installer's errors share no other base
            reason = one_line(str(error) or type(error).__name__, 300).rstrip(".")
            raise AgentError(f"Could not fetch {self.title}: {reason}. {self._advice}") from None

    @property
    @abstractmethod
    def _advice(self) -> str: ...


class CondaProgram(Download):
    """The build of a conda-forge package that suits this computer. `path` is its `program`."""

    _advice = "Check your connection, or install it yourself so that it is on PATH."

    def __init__(self, package: str, program: str) -> None:
        self._package, self._prefix = package, folder("cache") / package
        super().__init__(f"{package} from conda-forge", self._prefix / "bin" / program, self._prefix / "installed")
        self._packages = folder("cache") / "packages"
        self._records: list[Any] = []

    async def _measure(self) -> int:
        await asyncio.to_thread(import_module, "rattler")
        import rattler

        gateway = rattler.Gateway(cache_dir=private(self._packages) / "index")
        system = await asyncio.to_thread(rattler.VirtualPackage.detect)
        self._records = await rattler.solve(["conda-forge"], [self._package], gateway, virtual_packages=system)
        return sum(record.size or 0 for record in self._records)

    async def _fetch(self, progress: Callable[[float], None]) -> None:
        import rattler

        meter: Any = _Meter(progress)
        await rattler.install(self._records, self._prefix, self._packages, show_progress=False, reporter=meter)
        self._marker.touch()


class _Meter:
    """Adds up the installer's downloads, which it reports from threads of its own."""

    def __init__(self, progress: Callable[[float], None]) -> None:
        self._progress, self._loop = progress, asyncio.get_running_loop()
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download: int, received: int, total: int | None) -> None:
        self._received[download] = received
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._progress, sum(self._received.values()))

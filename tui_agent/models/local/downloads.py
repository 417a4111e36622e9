"""What the built-in model fetches into our cache: weights from Hugging Face, and conda-forge's llama.cpp."""

import asyncio
import hashlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from tui_agent.core.errors import ModelError
from tui_agent.core.text import one_line
from tui_agent.store.folders import folder, private

ShowProgress = Callable[[str], None]

BAR_WIDTH = 20
BLOCK = 1 << 20


def size_text(size: float) -> str:
    """`204 MB`, `2.8 GB`."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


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
            raise ModelError(
                f"Fetching {self.title} needs the `local` extra: in the checkout, pip install '.[local]'. "
                "With llama-server on PATH, local/PATH.gguf works without it."
            ) from None
        except Exception as error:  # the hub's and the installer's errors share no other base
            reason = one_line(str(error) or type(error).__name__, 300).rstrip(".")
            raise ModelError(f"Could not fetch {self.title}: {reason}. {self._advice}") from None

    @property
    @abstractmethod
    def _advice(self) -> str: ...


class Weights(Download):
    """One file on the hub. We stream it ourselves, since the hub's client discards an interrupted download."""

    _advice = "Check its name and your connection, and HF_TOKEN if it is gated. A new try goes on where this stopped."

    def __init__(self, repository: str, file: str) -> None:
        path = folder("cache") / "models" / repository / file
        super().__init__(f"{file} from Hugging Face", path, path)
        self._repository, self._file = repository, file
        self._url = self._etag = ""
        self._headers = {"Accept-Encoding": "identity"}

    async def _measure(self) -> int:
        import httpx2

        await asyncio.to_thread(self._address)
        # The hub's own look-up would make a second request, and report which coding agent is running.
        async with httpx2.AsyncClient(follow_redirects=True, timeout=10) as client:
            last = await client.head(self._url, headers=self._headers)
        # The hub describes the file as it redirects to storage. A mirror may serve the file itself.
        response = next((hop for hop in last.history if "X-Linked-Etag" in hop.headers), last)
        if response.is_error:
            raise OSError(f"the hub answered {response.status_code}")
        facts = response.headers
        self._etag = facts.get("X-Linked-Etag", facts.get("ETag", "")).removeprefix("W/").strip('"')
        size = int(facts.get("X-Linked-Size", last.headers.get("Content-Length", 0)))
        if not size or not re.fullmatch("[0-9a-f]{64}", self._etag):
            raise ValueError("the hub gave no size and checksum for it")
        return size

    def _address(self) -> None:
        from huggingface_hub import constants, get_token, hf_hub_url, is_offline_mode

        if is_offline_mode():
            raise OSError("HF_HUB_OFFLINE is set")
        self._url = hf_hub_url(self._repository, self._file, endpoint=os.environ.get("HF_ENDPOINT"))
        if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
            self._headers["Authorization"] = f"Bearer {token}"

    async def _fetch(self, progress: Callable[[float], None]) -> None:
        part = self.path.with_name(f"{self._etag}.part")
        part.touch()
        if (missing := self.size - part.stat().st_size) > shutil.disk_usage(part).free:
            raise OSError(f"it needs {size_text(missing)} free in {part.parent}")
        if missing > 0:
            await self._receive(part, progress)
        if part.stat().st_size < self.size:
            raise OSError("the connection closed early")
        if await _sha256(part) != self._etag:
            part.unlink()
            raise OSError("what arrived does not match its checksum, and was deleted")
        part.replace(self.path)

    async def _receive(self, part: Path, progress: Callable[[float], None]) -> None:
        import httpx2

        headers = self._headers | {"Range": f"bytes={part.stat().st_size}-"}
        async with (
            httpx2.AsyncClient(follow_redirects=True, timeout=60) as client,
            client.stream("GET", self._url, headers=headers) as response,
        ):
            if not response.is_success:
                raise OSError(f"the hub answered {response.status_code}")
            with part.open("ab" if response.status_code == 206 else "wb") as file:
                async for data in response.aiter_bytes():
                    file.write(data)
                    progress(file.tell())
                    if file.tell() > self.size:
                        break
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())


class LlamaCpp(Download):
    """The build of llama.cpp that suits this computer."""

    _advice = "Check your connection, or install llama.cpp yourself so that llama-server is on PATH."

    def __init__(self) -> None:
        self._prefix = folder("cache") / "llama.cpp"
        super().__init__("llama.cpp from conda-forge", self._prefix / "bin/llama-server", self._prefix / "installed")
        self._packages = folder("cache") / "packages"
        self._records: list[Any] = []

    async def _measure(self) -> int:
        await asyncio.to_thread(import_module, "rattler")
        import rattler

        gateway = rattler.Gateway(cache_dir=private(self._packages) / "index")
        system = await asyncio.to_thread(rattler.VirtualPackage.detect)
        self._records = await rattler.solve(["conda-forge"], ["llama.cpp"], gateway, virtual_packages=system)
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


async def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
            await asyncio.sleep(0)
    return digest.hexdigest()

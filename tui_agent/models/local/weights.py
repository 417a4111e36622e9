"""A model's weights, fetched from Hugging Face into our cache."""

import asyncio
import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from tui_agent.core.text import size_text
from tui_agent.store.downloads import Download
from tui_agent.store.folders import folder

BLOCK = 1 << 20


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


async def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
            await asyncio.sleep(0)
    return digest.hexdigest()

"""The built-in model: a GGUF file served by a llama-server of our own."""

import os
import re
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from tui_agent.config.load import Config
from tui_agent.core.errors import AgentError, ModelError
from tui_agent.core.model import Reply, Request, Stream
from tui_agent.core.text import size_text
from tui_agent.models.local.llama import LlamaServer
from tui_agent.models.local.weights import Weights
from tui_agent.models.server.model import ServerModel
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.store.downloads import CondaProgram, Download

DEFAULT = "unsloth/Qwen3.5-4B-GGUF:Qwen3.5-4B-Q4_K_M.gguf"
DEFAULT_SIZE = 2_740_000_000
CONTEXT = 32_768
"""Room for real work that a laptop's memory can hold. llama-server would otherwise take all that it can."""

_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*):((?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf)", re.IGNORECASE)


class LocalModel(ServerModel):
    """`local`, `local/OWNER/REPO:FILE` or `local/PATH.gguf`. Nothing is fetched or run before `start`."""

    def __init__(self, name: str, config: Config, confirm: Callable[[str], Awaitable[bool]] | None) -> None:
        super().__init__(Endpoint(name, "local", "http://127.0.0.1/v1", "llamacpp"), config.settings)
        self._config, self._confirm = config, confirm
        self._weights = _weights(name.partition("/")[2] or DEFAULT, config.root)
        self._process: LlamaServer | None = None

    @property
    def priced(self) -> bool:
        return True

    async def reply(self, request: Request, stream: Stream) -> Reply:
        reply = await super().reply(request, stream)
        return replace(reply, usage=replace(reply.usage, cost=0.0))

    async def list_models(self) -> list[str]:
        return [self.name]

    async def close(self) -> None:
        await self._stop()
        await super().close()

    async def locate(self, stream: Stream) -> Endpoint:
        if self._process and self._process.running:
            return self.endpoint
        await self._stop()
        on_path = shutil.which("llama-server")
        parts = (Path(on_path) if on_path else CondaProgram("llama.cpp", "llama-server"), self._weights)
        try:
            await self._download([part for part in parts if isinstance(part, Download) and not part.done], stream)
        except AgentError as error:
            raise ModelError(str(error)) from None
        program, weights = (part.path if isinstance(part, Download) else part for part in parts)
        stream("status", f"loading {weights.name}")
        self._process = await LlamaServer.start(program, weights, self._environment())
        return replace(self.endpoint, base_url=self._process.url, key=self._process.key)

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.stop()

    async def _download(self, missing: list[Download], stream: Stream) -> None:
        if not missing:
            return
        titles = " and ".join(part.title for part in missing)
        if self._confirm is None:
            size = f" (about {size_text(DEFAULT_SIZE)})" if DEFAULT.partition(":")[2] in titles else ""
            raise ModelError(f"{self.name} first needs to download {titles}{size}. Pass --yes to allow that.")
        stream("status", "checking the size of the download")
        sized = " and ".join([f"{part.title} ({size_text(await part.measure())})" for part in missing])
        if not await self._confirm(f"Download {sized}?"):
            raise ModelError(f"{self.name} first needs to download {sized}. Agree when asked, or pass --yes.")
        for part in missing:
            await part.fetch(lambda text: stream("status", text))

    def _environment(self) -> dict[str, str]:
        """Our defaults, under the user's `LLAMA_ARG_*` tuning, under their `context_window`."""
        settings = self._settings
        defaults = {"LLAMA_ARG_CTX_SIZE": str(CONTEXT), "LLAMA_ARG_N_PARALLEL": "1", "LLAMA_ARG_JINJA": "1"}
        if self.name == settings.embedding_model and self.name != settings.model:
            defaults["LLAMA_ARG_EMBEDDINGS"] = "1"
        environment = defaults | self._config.environment()
        if settings.context_window:
            environment["LLAMA_ARG_CTX_SIZE"] = str(settings.context_window)
        return environment


def _weights(source: str, root: Path) -> Weights | Path:
    if match := _ON_HUB.fullmatch(source):
        if re.search(r"-\d{5}-of-\d{5}\.", source):
            raise ModelError(f"{match[2]} is one part of several. Download them all, then use local/PATH.gguf.")
        return Weights(match[1], match[2])
    if not source.lower().endswith(".gguf"):
        raise ModelError(f"local/{source} names no model. Write local, local/OWNER/REPO:FILE.gguf or local/PATH.gguf.")
    path = root / os.path.expanduser(source)
    # `local/opt/m.gguf` is how most people write `local//opt/m.gguf`.
    if found := next(filter(os.path.isfile, (path, Path("/", source))), None):
        return found
    raise ModelError(f"There is no file {path}. A file on Hugging Face is written local/OWNER/REPO:FILE.gguf.")

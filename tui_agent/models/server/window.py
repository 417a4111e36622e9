"""Learning a model's real context size, from the configured host alone."""

import asyncio
import contextlib
from typing import Any

from msgspec.structs import replace

from tui_agent.config.providers import PROVIDERS
from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Request, Stream, UserMessage
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.errors import Refusal
from tui_agent.models.wire.http import Transport
from tui_agent.models.wire.request import Encoder
from tui_agent.models.wire.values import Json, objects, parse, pick

DEFAULT_WINDOW = 128_000
_GUESSED = "the default"
_OLLAMA_SMALLEST = 4096
_PROBE_SECONDS = 2
_SIZES = (
    ("max_model_len",),
    ("meta", "n_ctx"),
    ("context_length",),
    ("max_context_length",),
    ("context_window",),
    ("max_input_tokens",),
)
_MARK = "Zq7Xk"


class Window:
    """A context size and its `source`. A limit that the server is known to enforce overrules a larger setting."""

    def __init__(self, endpoint: Endpoint, settings: Settings, transport: Transport) -> None:
        self.size, self.source = DEFAULT_WINDOW, _GUESSED
        if settings.context_window:
            self.size, self.source = settings.context_window, "the context_window setting"
        self._endpoint, self._settings, self._transport, self._server = endpoint, settings, transport, endpoint.dialect
        self._asked = self._enforced = self._replied = False

    def enforce(self, size: int, source: str) -> None:
        """Take a size beyond which requests fail, or lose their start."""
        self._enforced = True
        if size < (self._settings.context_window or size + 1):
            self.size, self.source = size, source

    async def learn(self, advertised: int | None, stream: Stream) -> None:
        """Use the `advertised` size, or else ask the server unless it has told all it will. It never fails."""
        if advertised:
            reserve = self._server.output_reserve if advertised >= 400_000 else 0
            self._suggest(advertised - reserve, "the price list")
        elif not self._asked or (self._server.truncates and not self._enforced):
            await self._ask_server(stream)
            self._asked = self._transport.answered or not self._server.window_pages

    async def admit(self, request: Request, tokens: int, stream: Stream) -> None:
        """Refuse a request of about `tokens` whose start, the task, the server would drop without a word."""
        if await self._would_cut(request, tokens):
            before = self.size
            await self._ask_server(stream)  # the user may have enlarged it since
            if self.size <= before or await self._would_cut(request, tokens):
                raise self._overflow()

    async def review(self, tokens: int, read: int, stream: Stream) -> str:
        """Raise if the server cut a request of about `tokens`, of which it `read` so many; else give any warning."""
        if not self._replied and self.source == _GUESSED:
            self._asked = False  # a model that has loaded may have a size now
        self._replied, name = True, self._endpoint.name
        if self._server.truncates:
            await self.learn(None, stream)
            if self._enforced and max(tokens, read) >= self.size:
                raise self._overflow()
            if self.size < 16_000:
                return f"{name} has room for only {self.size:,} tokens. {self._server.how_to_enlarge}"
        if tokens > 4000 and read < tokens / 3:
            return f"{name} seems to have read only part of the request. Set --context-window to its real size."
        return ""

    def _overflow(self) -> ModelError:
        cause = f"The request does not fit the {self.size:,} tokens of {self._endpoint.name}."
        return ModelError(f"{cause} {self._server.how_to_enlarge}", "overflow")

    async def _ask_server(self, stream: Stream) -> None:
        names = self._server.window_pages
        pages = dict(zip(names, await asyncio.gather(*map(self._ask, names)), strict=True))
        if isinstance(pick(dict, pages, "/api/ps").get("models"), list):
            self._server = PROVIDERS["ollama"].dialect
        elif any("loaded_instances" in model for model in objects(pages, "/api/v1/models", "models")):
            self._server = PROVIDERS["lmstudio"].dialect
        if self._server.ollama_api and self._transport.answered:
            await self._ask_ollama(stream)
        elif size := self._lmstudio_size(pages):
            self.enforce(size, "LM Studio's loaded model")
        elif size := pick(int, pages, "/props", "default_generation_settings", "n_ctx"):
            self._suggest(size, "the server's /props")
        elif size := _listed_size(objects(pages, "models", "data"), self._endpoint.model):
            self._suggest(size, "the server's model list")

    async def _would_cut(self, request: Request, tokens: int) -> bool:
        if not (self._server.truncates and self._enforced) or tokens * 5 < self.size:
            return False
        if tokens >= self.size or not self._server.ollama_api:
            return tokens >= self.size
        # Digits can take four times the estimate, so have Ollama render the prompt, with a mark at its start.
        marked = replace(request, messages=[UserMessage(_MARK), *request.messages])
        body = parse(Encoder(replace(self._endpoint, api="chat"), self._settings).encode(marked, self.size).content)
        body |= {"stream": False, "max_tokens": 1, "_debug_render_only": True}
        page = await self._ask("chat/completions", self._settings.idle_timeout, body)
        prompt = pick(str, page, "_debug_info", "rendered_template")
        return bool(prompt) and _MARK not in prompt

    def _suggest(self, size: int, source: str) -> None:
        if size > 0 and not self._enforced and not self._settings.context_window:
            self.size, self.source = size, source

    async def _ask(self, path: str, seconds: float = _PROBE_SECONDS, body: Json | None = None) -> Any:
        with contextlib.suppress(ModelError, Refusal):
            return await self._transport.fetch(path, seconds, body)
        return None

    async def _ask_ollama(self, stream: Stream) -> None:
        """Only a loaded model has a size, and another program may have loaded it with another, so load it first."""
        model = self._endpoint.model
        if model.endswith("cloud"):
            self._server = replace(self._server, truncates=False)
            return
        stream("status", f"Loading {model}")
        await self._ask("/api/generate", self._settings.idle_timeout, {"model": model})
        stream("status", "")
        names = (model.lower(), f"{model.lower()}:latest")
        loaded = [m for m in objects(await self._ask("/api/ps"), "models") if pick(str, m, "name").lower() in names]
        if loaded and pick(int, loaded[0], "context_length") > 0:
            self.enforce(loaded[0]["context_length"], "Ollama's loaded model")
        elif loaded:  # an old Ollama does not say
            self.enforce(self._settings.context_window or _OLLAMA_SMALLEST, "Ollama's smallest default")

    def _lmstudio_size(self, pages: Json) -> int:
        sizes = (
            pick(int, instance, "config", "context_length")
            for model in objects(pages, "/api/v1/models", "models")
            for instance in objects(model, "loaded_instances")
            if self._endpoint.model in (model.get("key"), instance.get("id"))
        )
        return max(next(sizes, 0), 0)


def _listed_size(models: list[Json], name: str) -> int:
    entry = next((model for model in models if model.get("id") == name), {})
    parents = [model for model in models if entry and model.get("id") == entry.get("parent", name)]
    return next((size for model in (entry, *parents) for path in _SIZES if (size := pick(int, model, *path))), 0)

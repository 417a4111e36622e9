"""Models whose endpoint is known only once they have started."""

import asyncio
import re
from abc import ABC, abstractmethod

from msgspec.structs import replace

from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Reply, Request, Stream
from tui_agent.models.server.model import ServerModel
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.errors import shown_url

_NOT_FOR_CHAT = re.compile(r"embed|rerank|whisper|tts|transcribe|moderation|dall-e|image|audio|realtime|guard", re.I)


def chat_models(names: list[str]) -> list[str]:
    """The listed models that can hold a conversation, as far as their names tell."""
    return [name for name in names if not _NOT_FOR_CHAT.search(name)]


class LateModel(ABC):
    """Stands in for the server model at the endpoint that `locate` finds."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint = endpoint
        self._settings = settings
        self._server = ServerModel(endpoint, settings)
        self._starting = asyncio.Lock()

    @abstractmethod
    async def locate(self, stream: Stream) -> Endpoint:
        """The endpoint to use from now on. It is instant while `self.endpoint` still serves."""

    @property
    def name(self) -> str:
        return self.endpoint.name or "the server's model"

    @property
    def window(self) -> int:
        return self._server.window

    @property
    def window_source(self) -> str:
        return self._server.window_source

    @property
    def priced(self) -> bool:
        return self._server.priced

    async def start(self, stream: Stream) -> None:
        async with self._starting:
            endpoint = await self.locate(stream)
            if endpoint != self.endpoint:
                await self._server.close()
                self.endpoint, self._server = endpoint, ServerModel(endpoint, self._settings)
        await self._server.start(stream)

    async def reply(self, request: Request, stream: Stream) -> Reply:
        return await self._server.reply(request, stream)

    def body(self, request: Request) -> bytes:
        return self._server.body(request)

    async def list_models(self) -> list[str]:
        return await self._server.list_models()

    async def embed(self, texts: list[str]) -> list[list[float]]:
        await self.start(lambda channel, text: None)
        return await self._server.embed(texts)

    async def close(self) -> None:
        self._starting = asyncio.Lock()  # the next start may be on another event loop
        await self._server.close()


class FirstListed(LateModel):
    """The first model that a server lists, for when only the server was named."""

    async def locate(self, stream: Stream) -> Endpoint:
        if self.endpoint.model:
            return self.endpoint
        names = chat_models(await self.list_models())
        if not names:
            raise ModelError(f"{shown_url(self.endpoint)} lists no chat model. Load one there, or name one with -m.")
        if len(names) > 1:
            stream("warning", f"Using {names[0]}, the first of the server's {len(names)} models. -m names another.")
        return replace(self.endpoint, name=self.endpoint.name + names[0], model=names[0])

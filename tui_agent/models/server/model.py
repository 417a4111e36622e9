"""A model behind an OpenAI-compatible server."""

import asyncio
import contextlib
import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from tui_agent.config.settings import Settings
from tui_agent.core.attachments import IMAGE_TYPES
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Reply, Request, Stream, Usage
from tui_agent.core.text import estimate_tokens, one_line
from tui_agent.models.server.prices import Prices
from tui_agent.models.server.window import Window
from tui_agent.models.wire.dialects import Endpoint, amended
from tui_agent.models.wire.errors import Refusal, classify, shown_url, stated_window
from tui_agent.models.wire.http import Transport
from tui_agent.models.wire.reply import Billed, ReplyBuilder, leaked_call
from tui_agent.models.wire.request import Body, Encoder
from tui_agent.models.wire.values import objects, pick

_CORRECTIONS = 8
_UNVERIFIED = re.compile(
    r"encrypted.content.{0,80}(verif|decrypt)|invalid_encrypted|\brs_\w|(invalid|corrupt).{0,20}signature"
)
_WANTS_RESPONSES = re.compile(r"v1/responses|in the responses api")
_NO_IMAGES = re.compile(r"image|vision|multi.?modal|must be a string")
_NOT_FOR_CHAT = re.compile(r"embed|rerank|whisper|tts|transcribe|moderation|dall-e|image|audio|realtime|guard", re.I)


class ServerModel:
    """The `Model` for one endpoint. It corrects at once what a refusal shows to be wrong, and never waits to retry."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self._settings = settings
        self._starting = asyncio.Lock()
        self._warned = {""}
        self._use(endpoint)

    @property
    def name(self) -> str:
        return self.endpoint.name or "the server's model"

    @property
    def window(self) -> int:
        return self._window.size

    @property
    def window_source(self) -> str:
        """Where the figure in `window` came from, as a phrase."""
        return self._window.source

    @property
    def priced(self) -> bool:
        return self._prices.known

    @property
    def accepts(self) -> Collection[str]:
        return IMAGE_TYPES if self._encoder.dialect.takes_images else ()

    async def locate(self, stream: Stream) -> Endpoint:
        """The endpoint to use from now on. If only a server was named, that is the first model that it lists."""
        if self.endpoint.model:
            return self.endpoint
        names = chat_models(await self.list_models())
        if not names:
            raise ModelError(f"{shown_url(self.endpoint)} lists no chat model. Load one there, or name one with -m.")
        if len(names) > 1:
            stream("warning", f"Using {names[0]}, the first of the server's {len(names)} models. -m names another.")
        return replace(self.endpoint, name=self.endpoint.name + names[0], model=names[0])

    async def start(self, stream: Stream) -> None:
        await self._relocate(stream)
        async with self._starting:
            await self._transport.open()
            await self._window.learn(await self._prices.window(), stream)

    async def reply(self, request: Request, stream: Stream) -> Reply:
        await self.start(stream)
        self._warn(stream, self._encoder.dialect.caveat)
        corrections = 0
        while True:
            protocol = self._encoder.protocol
            body, builder = self._encoder.encode(request, self.window), protocol.reader(stream)
            await self._window.admit(request, body.estimate, stream)
            try:
                await self._transport.stream(protocol.path, body.content, builder)
                reply = self._assemble(builder, body)
                await self._check(reply, builder.early_end, request, body, stream)
                return reply
            except Refusal as refusal:
                error = classify(refusal, self.endpoint)
                if error.fault == "overflow" and (size := stated_window(refusal)):
                    self._window.enforce(size, "the server's error")
                corrections += 1
                correctable = not builder.size and corrections <= _CORRECTIONS
                if correctable and self._correct(refusal, error, request, body, stream):
                    continue
            except ModelError as failure:
                error = failure
            if builder.size or builder.billed:  # what the model wrote is billed, whether or not we can use it
                error.usage = self._assemble(builder, body).usage
            raise error

    def body(self, request: Request) -> bytes:
        return self._encoder.encode(request, self.window).content

    async def list_models(self) -> list[str]:
        """The names of the models that the server offers."""
        with self._classified():
            page = await self._transport.fetch("models", self._settings.connect_timeout)
            if not isinstance(page, dict) or not isinstance(page.get("data", ""), list | None):
                raise Refusal(page, 200)
        names = (pick(str, model, "id") for model in objects(page, "data"))
        return [name.removeprefix("models/") for name in names if name]

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector for each text."""
        if not texts:
            return []
        await self._relocate(lambda channel, text: None)
        with self._classified():
            body = {"model": self.endpoint.model, "input": texts}
            page = await self._transport.fetch("embeddings", self._settings.idle_timeout, body)
        items = sorted(objects(page, "data"), key=lambda item: pick(int, item, "index"))
        vectors = [pick(list, item, "embedding") for item in items]
        if len(vectors) != len(texts) or not all(v and all(isinstance(x, int | float) for x in v) for v in vectors):
            raise ModelError(f"{self.name} gave no vector for each text. Set embedding_model to an embedding model.")
        return vectors

    async def close(self) -> None:
        self._starting = asyncio.Lock()
        await self._transport.close()

    async def _relocate(self, stream: Stream) -> None:
        async with self._starting:
            if (endpoint := await self.locate(stream)) != self.endpoint:
                await self._transport.close()
                self._use(endpoint)

    def _use(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._encoder = Encoder(endpoint, self._settings)
        self._transport = Transport(endpoint, self._settings)
        self._window = Window(endpoint, self._settings, self._transport)
        self._prices = Prices(endpoint, self._settings)

    @contextlib.contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise classify(refusal, self.endpoint) from None

    def _warn(self, stream: Stream, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            stream("warning", warning)

    def _correct(self, refusal: Refusal, error: ModelError, request: Request, sent: Body, stream: Stream) -> bool:
        """Learn from a refusal. True if the request has changed, and so is worth sending again."""
        encoder = self._encoder
        if error.fault == "overflow":
            encoder.dialect = replace(encoder.dialect, cap_shares_window=bool(sent.cap))
        elif request.files and refusal.status in (0, 400, 404, 422, 500) and _NO_IMAGES.search(refusal.message.lower()):
            encoder.dialect = replace(encoder.dialect, takes_images=False)
            self._warn(stream, f"{self.name} refused an image, so images are left out from now on.")
        elif error.fault == "fatal" and refusal.status in (0, 400, 402, 404, 422):
            if _UNVERIFIED.search(refusal.text):
                encoder.drop_reasoning(request)
            elif _WANTS_RESPONSES.search(refusal.text):
                encoder.api = "responses"
            else:
                encoder.dialect = amended(encoder.dialect, refusal.text, sent.options)
        for name in encoder.dialect.refused & {"temperature", "top_p", "tool_choice", "reasoning_effort"}:
            self._warn(stream, f"{self.name} refuses the {name} that you set, so it is left out.")
        return encoder.encode(request, self.window).content != sent.content

    def _assemble(self, builder: ReplyBuilder, body: Body) -> Reply:
        (text, reasoning), calls = builder.words(), builder.calls()
        billed = builder.billed or Billed()
        tokens = billed.input or body.estimate
        output = billed.output or estimate_tokens(text + reasoning + "".join(call.arguments for call in calls))
        if self._encoder.dialect.thinking_in_total:
            output = max(output, billed.total - tokens)
        usage = Usage(input=tokens, output=output, cached=min(billed.cache_read, tokens))
        # vLLM, llama.cpp and Ollama can report a reply that hit the cap as complete.
        capped = body.cap is not None and billed.output >= body.cap
        return Reply(
            text=text,
            reasoning=reasoning,
            calls=calls,
            cut_off=builder.cut_off or capped,
            usage=replace(usage, cost=self._prices.cost(usage, billed)),
            origin=self._encoder.origin,
            replay=builder.replay(text),
        )

    async def _check(self, reply: Reply, early_end: str, request: Request, body: Body, stream: Stream) -> None:
        """Raise for a reply that only looks good, and warn of a doubtful one."""
        self._warn(stream, await self._window.review(body.estimate, reply.usage.input, stream))
        if early_end:
            stream("warning", f"{self.name} ended its reply early: {one_line(early_end, 60)}.")
        if not reply.calls and not reply.cut_off and (tool := leaked_call(reply.text, request.tools)):
            advice = f"Your {tool} call came as plain text, so it did not run. Make it as a tool call."
            raise ModelError(advice, "malformed_call")


def chat_models(names: list[str]) -> list[str]:
    """The listed models that can hold a conversation, as far as their names tell."""
    return [name for name in names if not _NOT_FOR_CHAT.search(name)]

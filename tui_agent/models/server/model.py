"""A model behind an OpenAI-compatible server."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Reply, Request, Stream, Usage
from tui_agent.core.text import estimate_tokens, one_line
from tui_agent.models.server.prices import Listing, listing_of
from tui_agent.models.server.window import Window
from tui_agent.models.wire.dialects import Endpoint, amended, dialect_of
from tui_agent.models.wire.errors import Refusal, classify, stated_window
from tui_agent.models.wire.http import Transport
from tui_agent.models.wire.reply import ReplyBuilder, leaked_call
from tui_agent.models.wire.request import Body, Encoder
from tui_agent.models.wire.values import Json, objects, pick

_CORRECTIONS = 8
_CUT_OFF = ("length", "max_tokens", "model_length")
_FINISHED = ("", "stop", "tool_calls", "function_call", "end_turn", "tool_use", "eos", *_CUT_OFF)
_UNVERIFIED = re.compile(
    r"encrypted.content.{0,80}(verif|decrypt)|invalid_encrypted|\brs_\w|(invalid|corrupt).{0,20}signature"
)
_CACHED = (
    ("prompt_tokens_details", "cached_tokens"),
    ("input_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),
    ("cached_tokens",),
)


class ServerModel:
    """The `Model` for one endpoint. It corrects at once what a refusal shows to be wrong, and never waits to retry."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint, self._settings = endpoint, settings
        dialect = dialect_of(endpoint)
        self._encoder = Encoder(endpoint, settings, dialect)
        self._transport = Transport(endpoint, settings)
        self._window = Window(endpoint, settings, dialect, self._transport)
        self._listing = Listing(until=0)
        self._starting = asyncio.Lock()
        self._warned = {""}

    @property
    def name(self) -> str:
        return self.endpoint.name

    @property
    def window(self) -> int:
        return self._window.size

    @property
    def window_source(self) -> str:
        """Where the figure in `window` came from, as a phrase."""
        return self._window.source

    @property
    def priced(self) -> bool:
        if self._listing.until < time.time():
            self._list()
        return bool(self._listing.tiers) or self._encoder.dialect.provider == "openrouter"

    async def start(self, stream: Stream) -> None:
        async with self._starting:
            await self._transport.open()
            if self._listing.until < time.time():
                await asyncio.to_thread(self._list)
            await self._window.learn(self._listing.window, stream)

    async def reply(self, request: Request, stream: Stream) -> Reply:
        await self.start(stream)
        self._warn(stream, self._encoder.dialect.caveat)
        corrections = 0
        while True:
            encoder = self._encoder
            body, draft = encoder.encode(request, self.window), encoder.protocol.Reader(stream)
            await self._window.admit(request, body.estimate, stream)
            try:
                return await self._attempt(request, body, draft, stream)
            except Refusal as refusal:
                error = classify(refusal, self.endpoint, encoder.dialect.provider)
                if error.fault == "overflow" and (size := stated_window(refusal)):
                    self._window.enforce(size, "the server's error")
                corrections += 1
                correctable = not draft.size and corrections <= _CORRECTIONS
                if correctable and self._correct(refusal, error, request, body, stream):
                    continue
            except ModelError as failure:
                error = failure
            if draft.size or draft.usage:  # what the model wrote is billed, whether or not we can use it
                error.usage = self._assemble(draft, body, encoder.origin).usage
            raise error

    async def _attempt(self, request: Request, body: Body, draft: ReplyBuilder, stream: Stream) -> Reply:
        await self._transport.stream(self._encoder.protocol.PATH, body.content, draft)
        reply = self._assemble(draft, body, self._encoder.origin)
        await self._check(reply, draft.finish, request, body, stream)
        return reply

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

    def _list(self) -> None:
        self._listing = listing_of(self.endpoint, self._settings, self._encoder.dialect)

    @contextlib.contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise classify(refusal, self.endpoint, self._encoder.dialect.provider) from None

    def _warn(self, stream: Stream, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            stream("warning", warning)

    def _correct(self, refusal: Refusal, error: ModelError, request: Request, sent: Body, stream: Stream) -> bool:
        """Learn from a refusal. True if the request has changed, and so is worth sending again."""
        dialect = self._encoder.dialect
        if error.fault == "overflow":
            dialect = replace(dialect, cap_shares_window=bool(sent.cap))
        elif error.fault == "fatal" and refusal.status in (0, 400, 402, 404, 422):
            if _UNVERIFIED.search(refusal.text):
                return self._encoder.drop_reasoning(request)
            dialect = amended(dialect, refusal.text, sent.options)
        if dialect != self._encoder.dialect:
            self._encoder = Encoder(self.endpoint, self._settings, dialect)
        body = self._encoder.encode(request, self.window)
        for name in dialect.refused & {"temperature", "top_p", "tool_choice", "reasoning_effort"}:
            self._warn(stream, f"{self.name} refuses the {name} that you set, so it is left out.")
        return body.content != sent.content

    def _assemble(self, draft: ReplyBuilder, body: Body, origin: str) -> Reply:
        (text, reasoning), calls = draft.words(), draft.calls()
        output = estimate_tokens(text + reasoning + "".join(call.arguments for call in calls))
        usage = self._usage(draft.usage, Usage(body.estimate, output))
        # vLLM, llama.cpp and Ollama can report a reply that hit the cap as complete.
        capped = body.cap is not None and _count(draft.usage, "completion_tokens", "output_tokens") >= body.cap
        return Reply(text, reasoning, calls, draft.finish in _CUT_OFF or capped, usage, origin, draft.replay(text))

    def _usage(self, reported: Json, estimated: Usage) -> Usage:
        tokens = _count(reported, "prompt_tokens", "input_tokens") or estimated.input
        output = _count(reported, "completion_tokens", "output_tokens") or estimated.output
        if self._encoder.dialect.provider == "gemini":  # its thinking is billed, but shows only in the total
            output = max(output, _count(reported, "total_tokens") - tokens)
        cached = next((count for path in _CACHED if (count := pick(int, reported, *path)) > 0), 0)
        written = max(pick(int, reported, path[0], "cache_write_tokens") for path in _CACHED[:2])
        usage = Usage(tokens, output, min(cached, tokens))
        own_price = self._settings.prices.keys() & {self.name, self.endpoint.model}
        bills = self._encoder.dialect.provider == "openrouter" and not own_price
        billed = _openrouter_cost(reported) if bills else None
        return replace(usage, cost=self._listing.cost(usage, written) if billed is None else billed)

    async def _check(self, reply: Reply, finish: str, request: Request, body: Body, stream: Stream) -> None:
        """Raise for a reply that only looks good, and warn of a doubtful one."""
        self._warn(stream, await self._window.review(body.estimate, reply.usage.input, stream))
        if finish not in _FINISHED:
            stream("warning", f"{self.name} ended its reply early: {one_line(finish, 60)}.")
        if not reply.calls and not reply.cut_off and (tool := leaked_call(reply.text, request.tools)):
            raise ModelError(f"Your {tool} call came as plain text, so it did not run. Make it as a tool call.", "slip")


def _openrouter_cost(usage: Json) -> float | None:
    """With the user's own upstream key, `cost` is only OpenRouter's fee, and the provider bills the rest."""
    fee = usage.get("cost")
    upstream = pick(dict, usage, "cost_details").get("upstream_inference_cost") if usage.get("is_byok") else 0
    if isinstance(fee, int | float) and isinstance(upstream, int | float):
        return fee + upstream
    return None


def _count(usage: Json, *names: str) -> int:
    return max(0, *(pick(int, usage, name) for name in names))

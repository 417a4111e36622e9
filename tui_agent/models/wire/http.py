"""HTTP to one server. Failures become `ModelError`, and the server's own errors `Refusal`."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tui_agent import __version__
from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.errors import Refusal, redact, shown_url
from tui_agent.models.wire.reply import ReplyBuilder
from tui_agent.models.wire.request import PROTOCOLS
from tui_agent.models.wire.sse import EventReader
from tui_agent.models.wire.values import dump, parse
from tui_agent.workspace.files import read_capped

if TYPE_CHECKING:
    import httpx2
    import openai

PAGE_LIMIT = 64_000_000
"""The most bytes that are read of a response that is not a stream."""
_LONGEST_PAUSE = 0.03
_USAGE_SECONDS = 3  # how long usage may trail the finish reason
_CLOSING_SECONDS = 0.1  # how long the body's end may trail the last event; reading it keeps the connection usable


def load_sdk() -> None:
    """Import openai now, which the first request would otherwise do in a thread."""
    import openai  # noqa: F401


class Transport:
    """The connections to one endpoint."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._client: openai.AsyncOpenAI | None = None
        self._opening = asyncio.Lock()
        self.answered = False
        """Whether the server has ever answered."""

    async def open(self) -> "openai.AsyncOpenAI":
        """The client, which the first call makes off the event loop."""
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(self._connect)
            return self._client

    async def close(self) -> None:
        """Drop the connections."""
        client, self._client, self._opening = self._client, None, asyncio.Lock()
        if client:
            await client.close()

    async def fetch(self, path: str, seconds: float, body: object = None) -> Any:
        """The JSON at `path`, posting `body` if there is one. A leading slash is the server's root."""
        await self.open()
        try:
            async with asyncio.timeout(seconds), self._request(path, dump(body) if body else None) as response:
                page = await _read(response, PAGE_LIMIT)
        except TimeoutError:
            message = (
                f"{shown_url(self._endpoint)} did not answer in {seconds:g} seconds. Check the server and its URL."
            )
            raise ModelError(message, "transient") from None
        return parse(page) or page

    async def stream(self, path: str, content: bytes, builder: ReplyBuilder) -> None:
        """Post `content` and read the reply into `builder`. Only the builder's growth counts as progress."""
        reader, idle = EventReader(), self._settings.idle_timeout
        try:
            async with asyncio.timeout(idle) as deadline, self._request(path, content) as response:
                await _follow(response, reader, builder, deadline, idle)
        except TimeoutError:
            if not (builder.finished or reader.done):
                message = f"{self._endpoint.name} made no progress for {idle:g} seconds (the idle_timeout setting)."
                raise ModelError(message, "transient") from None
        except ModelError:
            if not (builder.finished or reader.done):
                raise
        finally:
            builder.flush()
        builder.end(reader.done)

    @contextlib.asynccontextmanager
    async def _request(self, path: str, content: bytes | None) -> AsyncIterator["httpx2.Response"]:
        client = await self.open()
        import httpx2
        import openai

        try:
            try:
                response = await self._send(client, path, content)
            except openai.APIConnectionError as error:
                # A server may close a kept connection just as it is used again, as llama-server does after a stream.
                if not self.answered or isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                    raise
                response = await self._send(client, path, content)
            async with contextlib.aclosing(response):
                yield response
        except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            detail, where = redact(str(cause) or type(cause).__name__, self._endpoint), shown_url(self._endpoint)
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                message = f"Cannot connect to {where} ({detail}). Check the URL, and that the server is running."
                hopeless = not self.answered and not isinstance(cause, httpx2.ConnectTimeout)
                raise ModelError(message, "unreachable" if hopeless else "transient") from None
            raise ModelError(f"The connection to {where} broke ({detail}).", "transient") from None

    async def _send(self, client: Any, path: str, content: bytes | None) -> Any:
        import httpx2
        import openai

        base = urlsplit(self._endpoint.base_url)
        folder = base.path.rstrip("/")
        url = base._replace(path=folder.removesuffix("/v1") + path if path[0] == "/" else f"{folder}/{path}").geturl()
        send, arguments = (client.get, {}) if content is None else (client.post, {"content": content})
        headers = {"Authorization": openai.omit} | self._key_headers(path)
        return await send(url, cast_to=httpx2.Response, stream=True, options={"headers": headers}, **arguments)

    def _key_headers(self, path: str) -> dict[str, str]:
        endpoint = self._endpoint
        if path == "models" and endpoint.dialect.native_list_headers:
            return {"x-api-key": endpoint.key, **endpoint.dialect.native_list_headers}
        return PROTOCOLS[endpoint.api].headers(endpoint.key) if endpoint.key else {}

    def _connect(self) -> "openai.AsyncOpenAI":
        endpoint = self._endpoint
        if not (endpoint.key.isascii() and endpoint.key.isprintable()) or endpoint.key != endpoint.key.strip():
            raise ModelError(f"The key in {endpoint.key_source or 'use'} has a stray character. Copy it again.")
        try:
            url = urlsplit(endpoint.base_url)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("it must start with http:// or https:// and name a host")
            return _make_client(endpoint.base_url, self._settings.connect_timeout, self._check)
        except Exception as error:  # a bad URL, proxy or certificate file: each raises a type of its own
            advice = "Check the base URL, and any proxy or SSL_CERT variable."
            raise ModelError(f"Cannot use {shown_url(endpoint)}: {redact(str(error), endpoint)}. {advice}") from None

    async def _check(self, response: "httpx2.Response") -> None:
        """Raise for an error status, and for a redirect that would take the conversation to another server."""
        self.answered = True
        if response.has_redirect_location:
            target = response.url.join(response.headers["location"])
            if target.origin != response.url.origin:
                raise Refusal(f"go to {target.copy_with(query=None, userinfo=b'')}", response.status_code)
        elif not response.is_success:
            raise Refusal(await _read(response, 100_000), response.status_code, response.headers)


async def _read(response: "httpx2.Response", limit: int) -> str:
    return (await read_capped(response.aiter_bytes(), limit)).decode(errors="replace")


async def _follow(
    response: "httpx2.Response", reader: EventReader, builder: ReplyBuilder, deadline: asyncio.Timeout, idle: float
) -> None:
    clock, size = asyncio.get_running_loop().time, 0
    pacer = _Pacer()
    async for chunk in response.aiter_bytes():
        had_to_wait = pacer.chunk_arrived()
        for event in reader.feed(chunk):
            builder.read(event)
        if reader.done or builder.closed:
            deadline.reschedule(min(deadline.when() or 0, clock() + _CLOSING_SECONDS))
        elif builder.size > size or builder.finished:
            size, when = builder.size, clock() + (min(idle, _USAGE_SECONDS) if builder.finished else idle)
            if abs(when - (deadline.when() or 0)) > idle / 100:  # a timer for every token would be wasteful
                deadline.reschedule(when)
        elif reader.pinged and not size:
            builder.wait("The server is working on it")
        await pacer.pause(wanted=had_to_wait and not builder.finished)
    for event in reader.end():
        builder.read(event)


class _Pacer:
    """Lets the tokens of a fast stream gather. Waking for each one would double the CPU time of a long reply."""

    def __init__(self) -> None:
        self._began = 0.0
        self._waiting_since = time.monotonic()
        self._just_paused = False

    def chunk_arrived(self) -> bool:
        """Whether we had read all there was, and waited only briefly for this chunk."""
        now = time.monotonic()
        self._began = self._began or now
        return 0.0002 < now - self._waiting_since < 0.01 and not self._just_paused

    async def pause(self, wanted: bool) -> None:
        """Wait for at most 2% of the time that the reply has taken. A short reply is never delayed."""
        elapsed = time.monotonic() - self._began
        self._just_paused = wanted and elapsed > 0.1
        if self._just_paused:
            await asyncio.sleep(min(elapsed / 50, _LONGEST_PAUSE))
        self._waiting_since = time.monotonic()


def _make_client(
    base_url: str, connect_timeout: float, check: Callable[["httpx2.Response"], Awaitable[None]]
) -> "openai.AsyncOpenAI":
    """A client with no key and no retries, which shows every response to `check`. It blocks, so call it in a thread."""
    import httpx2
    import openai

    url = httpx2.URL(base_url)

    class Client(openai.AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            """The SDK's own headers name the user's OpenAI organisation, which is no other server's business."""
            ambient = super().default_headers if (url.scheme, url.host) == ("https", "api.openai.com") else {}
            return ambient | {"Content-Type": "application/json", "User-Agent": f"tui-agent/{__version__}"}

    http = httpx2.AsyncClient(
        # Loading the certificates is slow, and plain HTTP needs none.
        verify=httpx2.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),  # a proxy cannot reach this computer's servers
        limits=httpx2.Limits(keepalive_expiry=90),
        follow_redirects=True,
        event_hooks={"response": [check]},
    )
    timeout = httpx2.Timeout(None, connect=connect_timeout)
    return Client(api_key="unused", base_url=base_url, timeout=timeout, max_retries=0, http_client=http)

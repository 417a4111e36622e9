"""Reading what another computer sends, within a limit."""

from collections.abc import AsyncIterable


async def read_capped(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """A body, or its first `limit + 1` bytes if it is longer."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return bytes(body[: limit + 1])

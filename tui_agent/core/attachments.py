"""Images in messages and tool results. The log holds a reference to each, and a store holds the bytes."""

import hashlib
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.errors import ToolError
from tui_agent.core.model import Attachment, Request

_SIGNATURES = {
    "image/png": (0, b"\x89PNG\r\n\x1a\n"),
    "image/jpeg": (0, b"\xff\xd8\xff"),
    "image/gif": (0, b"GIF8"),
    "image/webp": (8, b"WEBP"),
}
IMAGE_TYPES = frozenset(_SIGNATURES)
IMAGE_TOKENS = 1_500
"""About what providers charge for a screenshot."""
LARGEST_IMAGE = 3_750_000
"""Bytes. As base64 that is 5 MB, the lowest limit among the providers."""


class Media(Struct, frozen=True):
    """An image on its way into a conversation."""

    media_type: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Media":
        """Raises `ToolError` unless `data` is an image that a model can take."""
        if len(data) > LARGEST_IMAGE:
            raise ToolError(f"{len(data):,} bytes is more than the {LARGEST_IMAGE:,} that an image may have.")
        for media_type, (offset, signature) in _SIGNATURES.items():
            if data.startswith(signature, offset):
                return cls(media_type, data)
        raise ToolError(f"These {len(data):,} bytes are not a PNG, JPEG, GIF or WebP image.")


class AttachmentStore:
    """Keeps the bytes in memory. A saved conversation has a subclass that also writes them beside its log."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def add(self, media: Media) -> Attachment:
        digest = hashlib.sha256(media.data).hexdigest()
        self.write(digest, media.data)
        return Attachment(media.media_type, digest, IMAGE_TOKENS)

    def write(self, digest: str, data: bytes) -> None:
        self._files[digest] = data

    def read(self, digest: str) -> bytes | None:
        return self._files.get(digest)

    def filled(self, request: Request, accepts: Collection[str]) -> Request:
        """`request` with the bytes of those attachments that the model accepts."""
        files = {}
        for message in request.messages:
            for attachment in message.attachments:
                if attachment.media_type in accepts and (data := self.read(attachment.digest)):
                    files[attachment.digest] = data
        return replace(request, files=files)

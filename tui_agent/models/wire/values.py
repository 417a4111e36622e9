"""Reading and writing the JSON of servers, which may leave out, null or mistype any field."""

import base64
import json
from typing import Any, TypeVar

import msgspec

from tui_agent.core.model import Attachment, Request

T = TypeVar("T")
Json = dict[str, Any]


def pick(kind: type[T], value: object, *path: str) -> T:
    """What is at `path` in `value` if that is a `kind`, or else an empty `kind`."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def objects(value: object, *path: str) -> list[Json]:
    """The objects in the list at `path`."""
    return [item for item in pick(list, value, *path) if isinstance(item, dict)]


def parse(text: str | bytes) -> Any:
    """The value of a JSON text, or None if it is not one."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def dump(value: object) -> bytes:
    """Compact JSON in UTF-8, with `?` for a lone surrogate."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def data_url(attachment: Attachment, request: Request) -> str:
    return f"data:{attachment.media_type};base64,{base64.b64encode(request.files[attachment.digest]).decode()}"


def is_object(arguments: str) -> bool:
    """Whether the strictest server could parse `arguments`."""
    try:
        msgspec.json.decode(arguments, type=dict)
    except (ValueError, RecursionError):
        return False
    return True

"""Making outside text safe to show, and measuring it."""

import re
from collections.abc import Collection

RESULT_LIMIT = 50_000
"""The most characters of one tool result that reach the model."""

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else f"<{code:04X}>"


def visible(text: str) -> str:
    """Show control, direction and surrogate characters as harmless symbols. Newlines and tabs stay."""
    return _UNSAFE.sub(_picture, text)


def one_line(text: str, width: int = 200) -> str:
    """The start of `text` on one safe line of at most `width` characters."""
    line = visible(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, limit: int = RESULT_LIMIT, advice: str = "ask for a smaller part to see them") -> str:
    """Keep the head and tail of `text` within `limit` characters, and say what was cut."""
    if len(text) <= limit:
        return text
    half = max((limit - len(advice) - 50) // 2, 1)
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut; {advice}]\n{text[-half:]}"


def estimate_tokens(text: str) -> int:
    """About four ASCII characters to a token, and one token for any other character."""
    if text.isascii():
        return len(text) // 4 + 1
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + len(text) - plain + 1


def count(number: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Collection[object], most: int = 3) -> str:
    """The first few of `names`, and how many more there are."""
    shown = [one_line(str(name)) for name in list(names)[:most]]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def short_number(number: float) -> str:
    """`86`, `1.2k`, `3.4M`."""
    if number < 1000:
        return f"{number:.0f}"
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def size_text(size: float) -> str:
    """`204 MB`, `2.8 GB`."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def duration(seconds: float) -> str:
    """`2ms`, `1.4s`, `3m05s`."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def money(cost: float | None) -> str:
    """A cost in dollars. An unknown one never reads as zero."""
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def shown(name: str) -> str:
    """A file's name on one safe line, with its spaces as they are."""
    return visible(name).replace("\n", "␊")

"""Blanking the credentials that URLs and `Authorization` headers carry."""

import re

PLACEHOLDER = "[redacted]"

_SHORTEST_TOKEN = 16
"""A user name of this length is more likely a token."""

_PASSWORD = re.compile(r"""://[^\s/?#:"'`<>\\]{0,300}+:([^\s/?#"'`<>\\]{1,2000})@(?=[\w\[])""")
_TOKEN_LOGIN = re.compile(rf"://([\w.~%+=-]{{{_SHORTEST_TOKEN},2000}})(?=(?::[^\s/@]{{0,2000}})?@[\w\[])")
_PARAMETER = re.compile(r"(?i)[?&](?:[a-z_-]{0,20}(?:token|secret|password)|api[_-]?key|key)=([\w.~%+/=-]{12,})")
_HEADER = re.compile(r"(?i)authorization: ?(?:basic|bearer|token) ([\w.~+/=-]{16,})")
_TEMPLATE = r"\$[A-Z_]+|\$[a-z_]+|(?:\$[{(]|\{|%\(|\[redacted).*|%[sv]"
_NO_SECRET = re.compile(rf"{_TEMPLATE}|(?i:pass(?:word|wd)?|pwd|x-oauth-basic|[*x.]*)")


def redact_credentials(text: str) -> str:
    """`text` with a placeholder for each credential. Templates and obvious dummies stay, so that code reads right."""
    parts, position = [], 0
    for start, end in _spans(text):
        parts += [text[position:start], PLACEHOLDER]
        position = max(position, end)
    return "".join(parts) + text[position:]


def credentials_in(text: str) -> list[str]:
    """The credentials that `redact_credentials` would blank."""
    return [text[start:end] for start, end in _spans(text)]


def _spans(text: str) -> list[tuple[int, int]]:
    matches = (match for pattern in (_PASSWORD, _TOKEN_LOGIN, _PARAMETER, _HEADER) for match in pattern.finditer(text))
    return sorted(match.span(1) for match in matches if not _NO_SECRET.fullmatch(match[1]))

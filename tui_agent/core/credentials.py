"""Blanking the credentials that URLs and `Authorization` headers carry."""

import re

PLACEHOLDER = "[redacted]"

_SHORTEST_TOKEN = 16
"""A user name of this length is more likely a token."""

_AT_HOST = r"@(?=[\w\[])"
_PORT = r"(?:\d{1,5}|\$\w+|\#\{\w+\}|%[sd]|(?i:port)|\*)[/?\#]"
_PASSWORD = re.compile(rf"""://[^\s/?#:"'`<>\\]{{0,300}}+:([^\s/?#"'`<>\\]{{1,2000}}){_AT_HOST}""")
_UNESCAPED_PASSWORD = re.compile(
    rf"""://(?!\[|git@|\w:/)  # not an IPv6 host, git's host:path or a drive
    [^\s/?\#:"'`<>\\]{{0,300}}+:(?!{_PORT})
    ((?:(?!://)[^\s@"'`<>\\]){{1,2000}}+){_AT_HOST}""",
    re.VERBOSE,
)
_TOKEN_LOGIN = re.compile(rf"(?<!ssh)://([\w.~%+=-]{{{_SHORTEST_TOKEN},2000}})(?::[^\s/@]{{0,2000}})?{_AT_HOST}")
_VALUE = r"=([\w.~%+/=-]{12,})"
_CURSOR = r"[a-z_-]{0,20}(?:page|pagination|next|continuation|sync)[_-]?token"
_TOKEN_PARAMETER = re.compile(rf"(?i)[?&](?!{_CURSOR})(?:[a-z_-]{{0,20}}token|api[_-]?key|key){_VALUE}")
_PASSWORD_PARAMETER = re.compile(rf"(?i)[?&][a-z_-]{{0,20}}(?:secret|password){_VALUE}")
_HEADER = re.compile(r"(?i)authorization: ?(?:basic|bearer|token) ([\w.~+/=-]{16,})")

_TEMPLATE = r"\$[A-Z_]+|\$[a-z_]+|(?:\$[{(]|\#?\{|%\(|\[redacted).*|%[sv]"
_DUMMY = re.compile(rf"{_TEMPLATE}|(?i:pass(?:word|wd)?|pwd|x-oauth-basic|[*x.]*)")
_WORD = r"(?>(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,13})*|[A-Z]{1,14})\d{0,2}|\d{1,2})"
_NAME = re.compile(rf"{_WORD}(?:(?:[._-]+|%40){_WORD})+|[a-z]{{2,14}}(?:[A-Z][a-z]{{2,13}})+")
"""Words joined as in `deployment-service` or `accessToken`. A generated token hardly ever looks so; a password may."""
_ATTRIBUTE = re.compile(r"(?i)(?:[a-z_]+\.)+[a-z_]*(?:secret|password|key)")

_KINDS = (
    (_PASSWORD, None),
    (_UNESCAPED_PASSWORD, None),
    (_PASSWORD_PARAMETER, _ATTRIBUTE),
    (_TOKEN_LOGIN, _NAME),
    (_TOKEN_PARAMETER, _NAME),
    (_HEADER, _NAME),
)
"""Where a credential can stand, and what source code has in that place."""


def redact_credentials(text: str) -> str:
    """`text` with a placeholder for each credential. Templates and obvious dummies stay, so that code reads right."""
    parts, position = [], 0
    for start, end in _spans(text):
        if start >= position:
            parts += [text[position:start], PLACEHOLDER]
        position = max(position, end)
    return "".join(parts) + text[position:]


def credentials_in(text: str) -> list[str]:
    """The credentials that `redact_credentials` would blank."""
    return [text[start:end] for start, end in _spans(text)]


def _spans(text: str) -> list[tuple[int, int]]:
    spans = set()
    for place, code in _KINDS:
        for match in place.finditer(text):
            if not _DUMMY.fullmatch(match[1]) and not (code and code.fullmatch(match[1])):
                spans.add(match.span(1))
    return sorted(spans)

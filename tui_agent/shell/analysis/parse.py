"""A command line as a flat list of parts.

tree-sitter-bash and bash disagree in corners, so every word and every gap between tokens is checked again here, and
whatever fails is reported as unparsed.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

TextRange = tuple[int, int]

_BASH = Language(tree_sitter_bash.language())
_GLUE = """program list pipeline subshell negated_command redirected_statement compound_statement comment
    if_statement elif_clause else_clause while_statement do_group""".split()  # noqa: SIM905
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_NESTING = 8  # times that each byte may be read, as part of a command within a command
_ENDS = dict.fromkeys(("}", "fi", "done"), b";&|)<>`")  # what else may follow these keywords
_TEXTS = ("string", "heredoc_body")

_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|(.)""", re.DOTALL)
_EXPANSION = re.compile(r"""`|\$[\w{(\[@*#?$!'"\\-]""")
_UNPREDICTABLE = re.compile(  # what bash expands, and Python's glob would not expand in the same way
    r"""^(?>.*?\{)(?>.*?(,|\.\.)).*\} | ^[<>]\( | ^~([-+\d]|\w*[=:]) | ^\w[^=]*=(.*:)?~
      | \[[\^:] | ^(?>.*?\[){2} | (^|/)\.[*?\[] | ^(?=.*[*?\[])(?>.*?/){50} | ^(?>.*?[*?\[])(?>(?>.*?/).*?[*?\[]){3}""",
    re.VERBOSE | re.DOTALL,
)
_GAP = re.compile(rb"(?:[ \t\n]|(?<=[^\\][ \t|&;])\\\n|\\\n(?=[ \t]))*")
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]|[&|;](\\\n)+[<>&|;]")  # the last is one operator to bash
_ONE_LINE = re.compile(rb"(?:[ \t]|\\\n)+")
_DESCRIPTOR = re.compile(rb"(?s)(\{.+\}|\d+)[<>]")
_RESERVED = re.compile(r"[!{}]|\[\[|if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|coproc")

# The grammar misreads two things in `python3 - <<EOF 2>&1 | tail`, so it is shown stand-ins of the same length.
_LONE_DASH = re.compile(rb"(?<=[ \t])-(?=[ \t]+\d?[<>])")
_MERGE_AFTER_HEREDOC = re.compile(rb"""(<<-? ?['"]?\w+['"]?) 2>&1(?= *\|)""")


class Word(Struct, frozen=True):
    """One word, in its normal spelling (`text`) and as the program gets it (`value`)."""

    text: str
    value: str
    pattern: str = ""
    """The glob that bash will expand it by, if any."""
    dynamic: bool = False
    """Its value is known only when it runs."""


class LinePart(Struct, frozen=True):
    """A simple command, a redirect from or to its one word, or something that only bash can evaluate."""

    kind: Literal["command", "read", "write", "append", "substitution", "script", "unparsed"]
    span: TextRange
    text: str
    words: tuple[Word, ...] = ()
    joint: str = ""
    """The operator between it and the part before, if any: `|`, `&&`, `||` or `;`, which stands for a new line too."""


class _Unparsed(Exception):
    pass


def parse(line: str) -> list[LinePart]:
    """Every part of `line`, in order, those inside substitutions included."""
    source = line.encode(errors="replace")
    eased = _MERGE_AFTER_HEREDOC.sub(rb"\1     ", _LONE_DASH.sub(b"_", source))
    root = Parser(_BASH).parse(eased).root_node
    parts = []
    if root.has_error or _MISREAD.search(line) or _has_odd_gap(root, eased):
        parts.append(LinePart("unparsed", (0, len(line)), line))
    stack, budget = [(root, True)], _NESTING * len(source) + 1_000
    while stack:
        node, is_statement = stack.pop()
        if is_statement or node.type in ("command", "file_redirect", *_SUBSTITUTIONS):
            parts += _parts(node, source)
            budget -= 0 if node.type in _GLUE else node.end_byte - node.start_byte
        if budget < 0:
            return [LinePart("unparsed", (0, len(line)), line)]
        holds_statements = node.type in (*_GLUE, *_SUBSTITUTIONS)
        stack += [(child, holds_statements) for child in reversed(node.named_children)]
    return parts[:1] + [replace(part, joint=_joint(line, before, part)) for before, part in pairwise(parts)]


def _joint(line: str, before: LinePart, part: LinePart) -> str:
    gap = line[before.span[1] : part.span[0]].replace("\\\n", "").replace("\n", ";")
    operator = re.search(r"&&|\|\||[|;]", gap)
    return operator[0] if operator else ""


def _parts(node: Node, source: bytes) -> Iterator[LinePart]:
    if node.type in _GLUE and not source.startswith(b"((", node.start_byte):
        return
    text = source[node.start_byte : node.end_byte].decode(errors="replace")
    start = node.start_byte if source.isascii() else len(source[: node.start_byte].decode(errors="replace"))
    span = (start, start + len(text))
    try:
        if node.type == "command":
            words = _words(node.children, source)
            if _RESERVED.fullmatch(next((word.value for word in words if word.value not in ("time", "-p", "--")), "")):
                raise _Unparsed  # the grammar takes `time { rm x; }` for programs called `{` and `}`
            yield LinePart("command", span, " ".join(word.text for word in words), words)
        elif node.type == "file_redirect":
            yield from _redirect(node, source, span, text)
        elif node.child_by_field_name("argument") or ("`" in text and "\\" in text and node.type in _SUBSTITUTIONS):
            raise _Unparsed  # arguments after a here-document, or backticks within backticks
        else:
            yield LinePart("substitution" if node.type in _SUBSTITUTIONS else "script", span, text)
    except _Unparsed:
        yield LinePart("unparsed", span, text)


def _redirect(node: Node, source: bytes, span: TextRange, text: str) -> Iterator[LinePart]:
    operator = next((child.type for child in node.children if not child.is_named), "")
    words = _words(node.children_by_field_name("destination"), source)
    if len(words) != (0 if operator.endswith("-") else 1):
        raise _Unparsed  # the grammar takes arguments that follow a redirect for more destinations
    if operator.endswith("&") and not re.fullmatch(r"\d*[<>]& *(-|[\w./][\w./-]*)", text):
        raise _Unparsed  # bash expands this word twice, so quotes do not protect it
    if words and not (operator.endswith("&") and re.fullmatch(r"[0-9]+|-", words[0].text)):
        yield LinePart("read" if "<" in operator else "append" if ">>" in operator else "write", span, text, words)


def _words(nodes: list[Node], source: bytes) -> tuple[Word, ...]:
    if not all(_ONE_LINE.fullmatch(source, left.end_byte, right.start_byte) for left, right in pairwise(nodes)):
        raise _Unparsed
    if any(_DESCRIPTOR.fullmatch(source, node.start_byte, node.end_byte + 1) for node in nodes):
        raise _Unparsed  # it belongs to the redirect, and `{NAME}>file` sets a variable
    texts = [source[node.start_byte : node.end_byte] for node in nodes if not node.type.endswith("_redirect")]
    return tuple(_word(text.decode(errors="replace")) for text in texts)


def _word(text: str) -> Word:
    value = pattern = bare = ""
    expands = False
    for piece in _PIECE.finditer(text):
        single, double, escaped, plain = piece.groups("")
        if _EXPANSION.search(re.sub(r"(?s)\\.", "_", double)) or (plain and _EXPANSION.match(text, piece.start())):
            expands = True
        quoted = single + re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double) + escaped.strip("\n")
        value += quoted + plain
        pattern += glob.escape(quoted) + plain
        bare += plain or "_"
    if expands or _UNPREDICTABLE.search(bare):
        return Word(text, os.path.expanduser(re.sub(r"^\$(HOME\b|\{HOME\})", "~", value)), dynamic=True)
    if re.search(r"""[ \t\n;&|<>()'"\\]|^#|^$""", bare):
        raise _Unparsed
    if not re.search(r"[*?\[]|^~", bare):
        return Word(shlex.quote(value) if re.search(r"[^\w@%+=:,./^~{}-]|^~|^$", value) else value, value)
    if bare.startswith("~"):
        value, pattern = os.path.expanduser(value), os.path.expanduser(pattern)
    return Word(text, value, pattern if re.search(r"[*?\[]", bare) else "")


def _has_odd_gap(root: Node, source: bytes) -> bool:
    """Whether the grammar skipped as blank something that bash would not, or split what bash takes as one word."""
    stack, position = [root], 0
    while stack:
        node = stack.pop()
        if node.child_count and node.type not in _TEXTS:
            stack += reversed(node.children)
        elif node is not root:
            start = node.start_byte
            if _is_glued(node, source) or not _GAP.fullmatch(source, min(position, start), start):
                return True
            position = node.end_byte
    return not _GAP.fullmatch(source, position)


def _is_glued(token: Node, source: bytes) -> bool:
    before = source[token.start_byte - 1 : token.start_byte]
    if token.type == "comment":
        return bool(before.strip(b" \t\n;"))
    if token.type == "file_descriptor":
        return bool(before.strip(b" \t\n;&|()")) or not source[token.start_byte : token.end_byte].isdigit()
    is_keyword = _RESERVED.fullmatch(token.type) and token.parent is not None and token.parent.type in _GLUE
    return bool(is_keyword and source[token.end_byte : token.end_byte + 1].strip(b" \t\n" + _ENDS.get(token.type, b"")))

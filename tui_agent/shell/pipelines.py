"""A command line as pipelines, each with what the line does with its status."""

import os
import re
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from tui_agent.shell.analysis.checks import identify
from tui_agent.shell.analysis.wrappers import unwrap

_MAX_NAME = 120

_BASH = Language(tree_sitter_bash.language())
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_COMPOUND = ("subshell", "compound_statement", "function_definition", "if_statement", "case_statement")
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
_STATEMENTS = (*_SIMPLE, *_COMPOUND, *_LOOPS, "test_command")
_GLUE = ("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_MISREAD = re.compile(rb"(?m)(?:^|(?<=[;&({]))[ \t]*time(?: -p)?(?= )| 2>&1(?= *\|)")  # blanked for the grammar
_SILENCED = re.compile(r"[2&]> ?/dev/null|> ?/dev/null 2>&1")


class Stage(Struct, frozen=True):
    """One command of a pipeline."""

    text: str
    key: str | None
    """How to know it in the log. Bash logs nothing for a compound command."""
    programs: tuple[str, ...]
    """The commands in it, without wrappers such as `timeout`."""
    is_check: bool
    """It runs a test, lint or build."""
    is_silenced: bool
    """Its error messages go to /dev/null."""

    def runs(self, pattern: re.Pattern[str]) -> bool:
        """Whether one of its commands starts with `pattern`."""
        return any(map(pattern.match, self.programs))


class _Position(Struct, frozen=True):
    tested: bool = False
    """The line acts on its status."""
    last: bool = True
    """Its shell may run nothing after it."""
    in_subshell: bool = False
    """It is in a `( )` that runs alone, and so passes its status on."""
    captured: bool = False
    """Its output may not be the line's."""


class Pipeline(Struct, frozen=True):
    """Its stages, and the `keys` of those that bash logs."""

    stages: list[Stage]
    keys: list[str]
    context: _Position

    @property
    def is_tested_check(self) -> bool:
        """Whether the line acts on the status of a check, as in `if pytest`."""
        return self.context.tested and self.stages[-1].is_check


def parse_pipelines(command: str) -> list[Pipeline]:
    """Every pipeline in `command`, at any depth."""
    source = _MISREAD.sub(lambda match: b" " * len(match[0]), command.encode(errors="replace"))
    root = Parser(_BASH).parse(source).root_node
    try:
        pipelines = list(_pipelines(root, _Position(), set()))
        tested = {pipeline.stages[-1].text.split()[0] for pipeline in pipelines if pipeline.context.tested}
        return list(_pipelines(root, _Position(), tested))  # again, as `f || true` tests the body of `f`
    except RecursionError:
        return []


def _pipelines(block: Node, outer: _Position, tested_names: set[str]) -> Iterator[Pipeline]:
    """Every pipeline within `block`. A command on its own is a pipeline of one stage."""
    tokens = list(_tokens(block))
    kinds = [token.type for token in tokens]
    start = 0
    for index, token in enumerate(tokens):
        after = kinds[index + 1 :]
        if token.type not in _STATEMENTS or block.type in _SIMPLE:
            inner = _Position(tested=outer.tested, captured=True) if token.type in _SUBSTITUTIONS else outer
            yield from _pipelines(token, inner, tested_names)
            continue
        if index == 0 or kinds[index - 1] not in ("|", "|&"):
            start = index
        if after[:1] in (["|"], ["|&"]):
            continue
        nodes = [node for node in tokens[start : index + 1] if node.type in _STATEMENTS]
        operators = list(_operators(after))
        is_condition = "then" in after or (block.type == "while_statement" and "do_group" in after)
        tested = outer.tested or is_condition or "||" in operators or kinds[start - 1 : start] == ["!"]
        is_followed = any(kind in _STATEMENTS for kind in after[2 * len(operators) :])
        last = outer.last and not is_followed and operators[:1] != ["&&"]
        in_background = after[:1] == ["&"]
        captured = outer.captured or bool(_redirects(token))
        context = _Position(tested=tested, last=last, in_subshell=outer.in_subshell, captured=captured)
        if not in_background:
            stages = [_stage(node) for node in nodes]
            yield Pipeline(stages, [stage.key for stage in stages if stage.key is not None], context)
        for node in nodes:
            if len(nodes) > 1 or in_background:
                inner = _Position(tested=tested, captured=True)
            elif node.type == "subshell":
                inner = _Position(tested=tested, in_subshell=True, captured=captured)
            elif node.type == "function_definition":
                inner = _Position(tested=_text(node.child_by_field_name("name")) in tested_names)
            else:
                inner = context
            yield from _pipelines(node, inner, tested_names)


def _tokens(block: Node) -> Iterator[Node]:
    """The statements and operators in a row, because the grammar groups `a && b >c | d` unlike bash."""
    for child in block.children:
        if child.type in _GLUE:
            yield from _tokens(child)
        elif child.type not in ("file_redirect", "comment") and not child.type.startswith(("heredoc", "here", "<<")):
            yield child


def _operators(kinds: Sequence[str]) -> Iterator[str]:
    """The operators in the rest of an and-or list."""
    for kind in kinds[::2]:
        if kind not in ("&&", "||", "|", "|&"):
            return
        yield kind


def _redirects(node: Node) -> str:
    """The redirects that follow a statement."""
    while node.parent and node.parent.type in _GLUE and not node.next_sibling:
        node = node.parent
    redirects = []
    while node.next_sibling and node.next_sibling.type == "file_redirect":
        node = node.next_sibling
        redirects.append(_text(node))
    return " ".join(redirects)


def _stage(node: Node) -> Stage:
    text = " ".join(_words(node)) if node.type == "command" else _text(node)
    is_logged = node.type in _SIMPLE or node.type == "test_command"
    name = " ".join(text.split()) or ":"
    if len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 1]}…"
    programs = list(_programs(node))
    return Stage(
        text=name,
        key=log_key(text) if is_logged else None,
        programs=tuple(map(" ".join, programs)),
        is_check=any(identify(argv)[0] for argv in programs),
        is_silenced=bool(_SILENCED.search(_redirects(node))),
    )


def _programs(node: Node) -> Iterator[list[str]]:
    if node.type == "test_command":
        yield ["test"]
    elif node.type == "command":
        words = _words(node)
        if words := words[unwrap(words).start :]:
            yield [os.path.basename(words[0]), *words[1:]]
    else:
        for child in node.named_children:
            yield from _programs(child)


def _words(command: Node) -> list[str]:
    return [_text(child) for child in command.children if not child.type.endswith("_redirect")]


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def log_key(command: str) -> str:
    """What stays the same when bash prints a command in its own way."""
    words = re.split(r"\s\d+[<>]|&?[<>]", command, maxsplit=1)[0]
    return re.sub(r"""(?s)\\.|[\s;$'"-]""", "", words)[:_MAX_NAME]

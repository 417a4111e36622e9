"""The failures that a command line's exit code hides, as in `pytest | tail` or `pytest; echo done`.

Bash runs the line unchanged, while a DEBUG trap (stages.bash) logs the statuses that it sees. They are matched to the
line's pipelines here, and whatever matches none is left unreported.
"""

import fcntl
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from tui_agent.core.action import FailedStage
from tui_agent.shell.analysis.wrappers import unwrap

_MAX_FAILURES = 5
_MAX_COMMANDS = 10_000  # then the trap removes itself. One byte each must fit in a pipe, 16 KB on macOS
_MAX_LOG_BYTES = 5_000_000
_MAX_NAME = 120
_FIRST_DESCRIPTOR = 210  # above those that scripts choose, and below macOS's limit of 256
_SIGPIPE = 141

_BASH = Language(tree_sitter_bash.language())
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_COMPOUND = ("subshell", "compound_statement", "function_definition", "if_statement", "case_statement")
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
_STATEMENTS = (*_SIMPLE, *_COMPOUND, *_LOOPS, "test_command")
_GLUE = ("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_MISREAD = re.compile(rb"(?m)(?:^|(?<=[;&({]))[ \t]*time(?: -p)?(?= )| 2>&1(?= *\|)")  # blanked for the grammar

_INTROSPECTS = re.compile(r"BASH_COMMAND|SHELLOPTS|\$\{?-")  # the prelude would show in these
_RECORD = re.compile(r"^(\d+)\t(\d+)\t(\d{1,9})\t([01])\t(\d{1,3}(?: \d{1,3})+)\t(.*)$", re.MULTILINE)
_QUESTION = re.compile(
    r"([efzp]?grep|rg|diff|cmp|test|\[\[?|read|let|which|type|command -v|git (-C \S+ )?(diff|grep))( |$)"
)
_EARLY_READER = re.compile(r"(head|read)( |$)|([ef]?grep|rg) (.* )?-(\w*[qml]|-quiet|-max-count)|sed .*q|awk .*exit")
_HEAD = re.compile(r"head(?: -(?:n ?|-lines[= ])?(\d{1,9}))?")
_BROKEN_PIPE = re.compile(r"(?i)broken ?pipe|EPIPE|SIGPIPE|signal 13")
_FAILED_TEST = re.compile(r"\bFAIL(ED|URES)?\b|\b[1-9]\d* failed\b")


class _Stage(Struct, frozen=True):
    text: str
    key: str | None
    """How to know it in the log. Bash logs nothing for a compound command."""
    programs: tuple[str, ...]
    """The commands in it, without wrappers such as `timeout`."""


class _Position(Struct, frozen=True):
    tested: bool = False
    """The line acts on its status."""
    last: bool = True
    """Its shell may run nothing after it."""
    in_subshell: bool = False
    """It is in a `( )` that runs alone, and so passes its status on."""
    captured: bool = False
    """Its output may not be the line's."""


class _Pipeline(Struct, frozen=True):
    stages: list[_Stage]
    keys: list[str]
    context: _Position


class _LogLine(Struct, frozen=True):
    """The start of a command, with the statuses of what ran before it."""

    shell: str
    parent: str
    depth: int
    pipefail: bool
    status: int
    statuses: list[int]
    key: str


class _Clues(Struct, frozen=True):
    """What the line's output says about why a writer failed."""

    lines: int
    broken_pipe: bool
    failed_test: bool


class StageWatcher:
    """Watches one run of `bash -c -- command`, which must be given `environment` and `descriptors`."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._pipelines = _parse(command)
        self._files = ExitStack()
        self.descriptors: tuple[int, ...] = ()

    def __enter__(self) -> Self:
        stages = sum(len(pipeline.stages) for pipeline in self._pipelines)
        if stages > 1 and not _INTROSPECTS.search(self._command):
            with suppress(OSError):  # the line can still run, unwatched
                self.descriptors = self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()
        self.descriptors = ()

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` with the prelude as BASH_ENV. Filter `env` first, because the prelude restores its own BASH_ENV."""
        # Bash would export functrace in SHELLOPTS, and reads no BASH_ENV in POSIX mode.
        if not self.descriptors or "SHELLOPTS" in env or "POSIXLY_CORRECT" in env:
            return dict(env)
        log = self.descriptors[0]
        os.ftruncate(log, 0)
        os.pwrite(log, os.fsencode(self._prelude(env.get("BASH_ENV"))), 0)
        return {**env, "BASH_ENV": f"/dev/fd/{log}"}

    def failures(self, output: str) -> tuple[FailedStage, ...]:
        """The last few hidden failures. The line's `output` tells them from writers that `head` cut off."""
        if not self.descriptors:
            return ()
        records = _records(os.pread(self.descriptors[0], _MAX_LOG_BYTES, 0).decode(errors="replace"))
        clues = _Clues(output.count("\n"), bool(_BROKEN_PIPE.search(output)), bool(_FAILED_TEST.search(output)))
        end = _last_command(records)
        failures: dict[FailedStage, None] = {}
        for index, pipeline in _finished(records, self._pipelines):
            is_seen = pipeline.context.tested or index > end  # by the line, or as its exit code
            failures |= dict.fromkeys(_hidden(pipeline, records[index], is_seen, clues))
        return tuple(failures)[-_MAX_FAILURES:]

    def _open(self) -> tuple[int, int]:
        """A file for the prelude and then the log, and a pipe of tickets, which makes one budget for all subshells."""
        with tempfile.TemporaryFile("a+b") as file:
            log = self._duplicate(file.fileno())
        fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)
        reading, writing = os.pipe()
        with open(reading, "rb"), open(writing, "wb", buffering=0) as tickets:
            os.set_blocking(writing, False)
            tickets.write(b"." * _MAX_COMMANDS)
            return log, self._duplicate(reading)

    def _duplicate(self, descriptor: int) -> int:
        copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        self._files.callback(os.close, copy)
        return copy

    def _prelude(self, startup: str | None) -> str:
        last = [pipeline for pipeline in self._pipelines if pipeline.context.last and len(pipeline.stages) > 1]
        names = [stage.text.split()[0] for pipeline in last for stage in pipeline.stages if stage.key is not None]
        lines = [
            "__stages_underscore=$_",
            f"__stages_line={shlex.quote(self._command)}",
            f"__stages_last={shlex.quote(' '.join(['', *names, '']))}",
            "__stages_file={} __stages_tickets={}".format(*self.descriptors),
            "unset BASH_ENV" if startup is None else f"BASH_ENV={shlex.quote(startup)}",
            Path(__file__).with_suffix(".bash").read_text(),
        ]
        return "\n".join(lines)


def _parse(command: str) -> list[_Pipeline]:
    source = _MISREAD.sub(lambda match: b" " * len(match[0]), command.encode(errors="replace"))
    root = Parser(_BASH).parse(source).root_node
    try:
        pipelines = list(_pipelines(root, _Position(), set()))
        tested = {pipeline.stages[-1].text.split()[0] for pipeline in pipelines if pipeline.context.tested}
        return list(_pipelines(root, _Position(), tested))  # again, as `f || true` tests the body of `f`
    except RecursionError:
        return []


def _pipelines(block: Node, outer: _Position, tested_names: set[str]) -> Iterator[_Pipeline]:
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
        captured = outer.captured or _is_redirected(token)
        context = _Position(tested=tested, last=last, in_subshell=outer.in_subshell, captured=captured)
        if not in_background:
            stages = [_stage(node) for node in nodes]
            yield _Pipeline(stages, [stage.key for stage in stages if stage.key is not None], context)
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


def _is_redirected(node: Node) -> bool:
    while node.parent and node.parent.type in _GLUE and not node.next_sibling:
        node = node.parent
    return node.next_sibling is not None and node.next_sibling.type == "file_redirect"


def _stage(node: Node) -> _Stage:
    text = " ".join(_words(node)) if node.type == "command" else _text(node)
    is_logged = node.type in _SIMPLE or node.type == "test_command"
    name = " ".join(text.split()) or ":"
    if len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 1]}…"
    return _Stage(name, _key(text) if is_logged else None, tuple(_programs(node)))


def _programs(node: Node) -> Iterator[str]:
    if node.type == "test_command":
        yield "test"
    elif node.type == "command":
        words = _words(node)
        if words := words[unwrap(words).start :]:
            yield " ".join([os.path.basename(words[0]), *words[1:]])
    else:
        for child in node.named_children:
            yield from _programs(child)


def _words(command: Node) -> list[str]:
    return [_text(child) for child in command.children if not child.type.endswith("_redirect")]


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _key(command: str) -> str:
    """What stays the same when bash prints a command in its own way."""
    words = re.split(r"\s\d+[<>]|&?[<>]", command, maxsplit=1)[0]
    return re.sub(r"""(?s)\\.|[\s;$'"-]""", "", words)[:_MAX_NAME]


def _records(log: str) -> list[_LogLine]:
    records = []
    for shell, parent, depth, pipefail, numbers, command in _RECORD.findall(log):
        status, *statuses = map(int, numbers.split())
        records.append(_LogLine(shell, parent, int(depth), pipefail == "1", status, statuses, _key(command)))
    return records


def _last_command(records: Sequence[_LogLine]) -> int:
    """Where the last command started. Within an EXIT trap, bash names that command again, or the prelude's last."""
    index = len(records) - 1
    while index > 0 and records[index].key in (records[index - 1].key, "exit", "exit?", ":__stages_underscore"):
        index -= 1
    return index


def _finished(records: Sequence[_LogLine], pipelines: Sequence[_Pipeline]) -> Iterator[tuple[int, _Pipeline]]:
    """Each record that holds a failure, with the pipeline that its statuses came from."""
    in_subshells = {key for pipeline in pipelines if pipeline.context.in_subshell for key in pipeline.keys}
    started: dict[str, list[str]] = {}
    latest: dict[str, _LogLine] = {}  # in each shell, or in a `( )` that it waited for
    for index, record in enumerate(records):
        shares = record.key in in_subshells
        source = record.parent if shares and record.shell not in started else record.shell
        previous = latest.get(source)
        # A function or a sourced file starts with the statuses from before it was called.
        is_entry = previous is not None and record.depth > previous.depth
        if previous and any(record.statuses) and not is_entry:
            keys = started.get(source, []) if len(record.statuses) > 1 else [previous.key]
            if pipeline := _match(pipelines, keys, record):
                yield index, pipeline
        started.setdefault(record.shell, []).append(record.key)
        latest[record.shell] = record
        if shares:
            latest[record.parent] = record
        if previous and is_entry and record.key == previous.key:
            del latest[record.shell]  # bash logs a call twice, and nothing has run yet


def _match(pipelines: Sequence[_Pipeline], keys: list[str], record: _LogLine) -> _Pipeline | None:
    """The pipeline whose stages are the last of `keys`."""
    if len(record.statuses) == 1 and (record.statuses != [record.status] or keys[-1].startswith("eval")):
        return None  # negated, or left from an earlier command
    matches = []
    for pipeline in pipelines:
        own = pipeline.keys
        if any(own[count] == record.key and _ends_with(keys, own[:count]) for count in range(1, len(own))):
            return None  # its stages are still being started, so the statuses are old
        if len(pipeline.stages) == len(record.statuses) and _ends_with(keys, own) and (own or len(pipeline.stages) > 1):
            matches.append(pipeline)
    return max(matches, key=lambda match: (len(match.keys), not match.context.tested), default=None)


def _ends_with(keys: list[str], ending: list[str]) -> bool:
    return not ending or keys[-len(ending) :] == ending


def _hidden(pipeline: _Pipeline, record: _LogLine, is_seen: bool, clues: _Clues) -> Iterator[FailedStage]:
    """The stages that really failed, but for the one that gave the pipeline its status if that `is_seen`."""
    codes = record.statuses
    failed = [index for index, code in enumerate(codes) if code]
    deciding = failed[-1] if record.pipefail else len(codes) - 1
    for index in failed:
        stage = pipeline.stages[index]
        if is_seen and index == deciding:
            continue
        if not _answered_no(stage, codes[index]) and not _cut_off(pipeline, index, codes, clues):
            yield FailedStage(stage.text, codes[index])


def _answered_no(stage: _Stage, code: int) -> bool:
    is_no = code == 1 or (code == 123 and stage.text.startswith("xargs"))
    return is_no and any(_QUESTION.match(program) for program in stage.programs)


def _cut_off(pipeline: _Pipeline, index: int, codes: Sequence[int], clues: _Clues) -> bool:
    """Whether a stage seems to have failed only because a later one stopped reading."""
    if codes[index] == _SIGPIPE:
        return True
    readers = range(index + 1, len(codes))
    if not any(codes[reader] == 0 and _may_stop_early(pipeline, reader, clues) for reader in readers):
        return False
    if clues.broken_pipe:
        return True
    # Python and Node exit with these on EPIPE, and their message often goes down the same pipe.
    return codes[index] in (1, 120) and not clues.failed_test


def _may_stop_early(pipeline: _Pipeline, index: int, clues: _Clues) -> bool:
    stage = pipeline.stages[index]
    is_shown = index == len(pipeline.stages) - 1 and not pipeline.context.captured
    if is_shown and (head := _HEAD.fullmatch(stage.text)):
        return clues.lines >= int(head[1] or 10)  # with fewer lines, it read to the end
    return stage.key is not None and any(_EARLY_READER.match(program) for program in stage.programs)

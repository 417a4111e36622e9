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

from msgspec import Struct

from tui_agent.core.action import FailedStage
from tui_agent.shell.pipelines import Pipeline, Stage, log_key, parse_pipelines

_MAX_FAILURES = 5
_MAX_COMMANDS = 10_000  # then the trap removes itself. One byte each must fit in a pipe, 16 KB on macOS
_MAX_LOG_BYTES = 5_000_000
_FIRST_DESCRIPTOR = 210  # above those that scripts choose, and below macOS's limit of 256
_SIGPIPE = 141

_INTROSPECTS = re.compile(r"BASH_COMMAND|SHELLOPTS|\$\{?-")  # the prelude would show in these
_RECORD = re.compile(r"^(\d+)\t(\d+)\t(\d{1,9})\t([01])\t(\d{1,3}(?: \d{1,3})+)\t(.*)$", re.MULTILINE)
_QUESTION = re.compile(
    r"([efzp]?grep|rg|ag|diff|cmp|test|\[\[?|read|let|expr|which|type|hash|command -v|jq -\w*e\w*"
    r"|p?kill|killall|pidof|lsof|ps|find .*-exec(dir)? ([efz]?grep|rg)"
    r"|git (-C \S+ |--no-pager )*(diff(-\w+)?|grep|check-ignore|merge-base|show-ref|config|rev-parse|cat-file -e))( |$)"
)
_PROBE = re.compile(r"(ls|cat|head|tail|wc|stat|file|du|find|readlink|realpath|[ef]?grep|rg|rm|rmdir|mkdir)( |$)")
_KILLS = re.compile(r"(p?kill|killall) ")
_KILLED = (129, 130, 137, 143)  # by SIGHUP, SIGINT, SIGKILL and SIGTERM
_EARLY_READER = re.compile(r"(head|read)( |$)|([ef]?grep|rg) (.* )?-(\w*[qml]|-quiet|-max-count)|sed .*q|awk .*exit")
_HEAD = re.compile(r"head(?: -(?:n ?|-lines[= ])?(\d{1,9}))?")
_BROKEN_PIPE = re.compile(r"(?i)broken ?pipe|EPIPE|SIGPIPE|signal 13")
_FAILED_TEST = re.compile(r"\bFAIL(ED|URES)?\b|\b[1-9]\d* failed\b")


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
    """What the line and its output say about why a stage failed."""

    lines: int
    broken_pipe: bool
    failed_test: bool
    kills: bool
    """The line itself stops a process."""


class StageWatcher:
    """Watches one run of `bash -c -- command`, which must be given `environment` and `descriptors`."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._pipelines = parse_pipelines(command)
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

    def failures(self, output: str, lines: int) -> tuple[FailedStage, ...]:
        """The last few hidden failures.

        The line's `output`, which had `lines` before it was shortened, tells them from writers that `head` cut off.
        """
        if not self.descriptors:
            return ()
        records = _records(os.pread(self.descriptors[0], _MAX_LOG_BYTES, 0).decode(errors="replace"))
        stages = [stage for pipeline in self._pipelines for stage in pipeline.stages]
        clues = _Clues(
            lines=lines,
            broken_pipe=bool(_BROKEN_PIPE.search(output)),
            failed_test=bool(_FAILED_TEST.search(output)),
            kills=any(stage.runs(_KILLS) for stage in stages),
        )
        end = _last_command(records)
        failures: dict[FailedStage, None] = {}
        for index, pipeline in _finished(records, self._pipelines):
            is_last = index > end and records[index].status != 0
            failures |= dict.fromkeys(_hidden(pipeline, records[index], is_last, clues))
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
        last += [pipeline for pipeline in self._pipelines if pipeline.is_tested_check]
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


def _records(log: str) -> list[_LogLine]:
    records = []
    for shell, parent, depth, pipefail, numbers, command in _RECORD.findall(log):
        status, *statuses = map(int, numbers.split())
        records.append(_LogLine(shell, parent, int(depth), pipefail == "1", status, statuses, log_key(command)))
    return records


def _last_command(records: Sequence[_LogLine]) -> int:
    """Where the last command started. Within an EXIT trap, bash names that command again, or the prelude's last."""
    index = len(records) - 1
    while index > 0 and records[index].key in (records[index - 1].key, "exit", "exit?", ":__stages_underscore"):
        index -= 1
    return index


def _finished(records: Sequence[_LogLine], pipelines: Sequence[Pipeline]) -> Iterator[tuple[int, Pipeline]]:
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


def _match(pipelines: Sequence[Pipeline], keys: list[str], record: _LogLine) -> Pipeline | None:
    """The pipeline whose stages are the last of `keys`."""
    if len(record.statuses) == 1 and (record.statuses != [record.status] or keys[-1].startswith("eval")):
        # It was negated or a condition, or else the status is left from an earlier command.
        pipelines = [pipeline for pipeline in pipelines if pipeline.is_tested_check]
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


def _hidden(pipeline: Pipeline, record: _LogLine, is_last: bool, clues: _Clues) -> Iterator[FailedStage]:
    """The stages that really failed, and the checks that were cut off. If it `is_last`, its status is the line's."""
    codes = record.statuses
    failed = [index for index, code in enumerate(codes) if code]
    deciding = failed[-1] if record.pipefail else len(codes) - 1
    for index in failed:
        stage = pipeline.stages[index]
        is_handled = pipeline.context.tested and not stage.is_check  # `pytest || true` has not passed
        if (index == deciding and (is_last or is_handled)) or _is_harmless(stage, codes[index], clues):
            continue
        cut_off = _cut_off(pipeline, index, codes, clues)
        if stage.is_check or not cut_off:
            yield FailedStage(stage.text, codes[index], cut_off=cut_off)


def _is_harmless(stage: Stage, code: int, clues: _Clues) -> bool:
    """Whether a status is an answer, or one that the line plainly expects."""
    if stage.is_check:
        return False
    if stage.text.split()[0] == "wait":
        return clues.kills and code in _KILLED
    if stage.is_silenced and stage.key is not None and stage.runs(_PROBE):
        return True
    is_no = code == 1 or (code == 123 and stage.text.startswith("xargs"))
    return is_no and stage.runs(_QUESTION)


def _cut_off(pipeline: Pipeline, index: int, codes: Sequence[int], clues: _Clues) -> bool:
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


def _may_stop_early(pipeline: Pipeline, index: int, clues: _Clues) -> bool:
    stage = pipeline.stages[index]
    is_shown = index == len(pipeline.stages) - 1 and not pipeline.context.captured
    if is_shown and (head := _HEAD.fullmatch(stage.text)):
        return clues.lines >= int(head[1] or 10)  # with fewer lines, it read to the end
    return stage.key is not None and stage.runs(_EARLY_READER)

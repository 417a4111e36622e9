"""The tests, lints and builds in a command line. The receipt goes by these; permissions never do."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tui_agent.core.action import Check
from tui_agent.shell.analysis import programs
from tui_agent.shell.analysis.parse import LinePart

_CHECKERS = re.compile(
    r"py\.?test|unittest|tox|nox|mypy|(based)?pyright|flake8|pylint|tsc|eslint|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|rubocop|shellcheck|golangci-lint|(.*[_-])?(tests?|check|lint)([_.-].*)?"
)
_TASK_RUNNERS = re.compile(r"make|just|task|rake|ninja|mvnw?|gradlew?|bazel|mix|swift|zig|deno|bun|ruff|biome|hatch")
_CHECK_TASKS = re.compile(r"((.*[:_-])?(tests?|check|typecheck|lint|build)([:_-].*)?|vet|clippy|verify|nextest)")
_CHECKS_NOTHING = r"-[hV]|--(version|help|co|collect-?only|fixtures|markers|list(-?[tT]ests)?|dry-run|no-run)"

# Options that change only what is printed, or how soon it stops; and options that leave some tests out.
_COSMETIC = re.compile(r"--|-[qvsx]+|-r[a-zA-Z]|-n\w+|-j\d*|--(quiet|verbose|no-header|no-color|nocapture|exitfirst)")
_COSMETIC_WITH_VALUE = re.compile(r"-n|--(tb|color|maxfail|durations|output-format|reporter)")
_FILTER = re.compile(r"--(lf|last-failed)")
_FILTER_WITH_VALUE = re.compile(r"-[kmt]|-run|--(deselect|ignore|filter|grep|testNamePattern)")
_STOPS_ON_FAILURE = re.compile(r"(^|set )-[a-z]*e|errexit", re.MULTILINE)


class Checks:
    """Collects a line's checks, part by part."""

    def __init__(self, root: Path) -> None:
        self.found: list[Check] = []
        self._root = root
        self._earlier = 0  # how many come before the present pipeline

    def start(self, part: LinePart) -> None:
        """Note that another part begins."""
        if part.joint not in ("", "|"):
            self._earlier = len(self.found)

    def add_program(self, argv: Sequence[str], cwd: str, hidden: bool) -> None:
        """Note a command that may write. It is `hidden` if its exit code cannot be seen."""
        name, args = identify(argv)
        if not name:
            self.add_write(keeps_output=os.path.basename(argv[0]) == "tee")
            return
        if programs.first("--fix|--write", args):
            self.add_write()
        paths, filters, options = _sort(args)
        self.found.append(
            Check(
                name,
                hidden=hidden,
                folder=os.path.relpath(cwd, self._root),
                paths=tuple(paths or ["."]),
                filters=tuple(filters),
                options=tuple(options),
            )
        )

    def add_write(self, keeps_output: bool = False) -> None:
        """Note a change to files. Keeping a pipeline's output does not outdate that pipeline's own checks."""
        count = self._earlier if keeps_output else len(self.found)
        self.found[:count] = [replace(check, outdated=True) for check in self.found[:count]]


def identify(argv: Sequence[str]) -> tuple[str, Sequence[str]]:
    """A name for the check that this command runs, the same whatever its options, or ""; and the check's arguments."""
    if argv[0] == "test" or programs.first(_CHECKS_NOTHING, argv):
        return "", ()
    name, args = os.path.basename(argv[0]), argv[1:]
    words = programs.operands(args)
    if programs.INTERPRETERS.fullmatch(name) and words and not _TASK_RUNNERS.fullmatch(name):
        if programs.first("-[a-z]*c", args[: args.index(words[0])]) or name == "eval":
            return "", ()
        name, args = os.path.basename(words[0]), args[args.index(words[0]) + 1 :]
        words = words[1:]
    if _CHECKERS.fullmatch(name) or (name == "make" and not words):
        return name, args
    if _TASK_RUNNERS.fullmatch(name) or (programs.FAMILIES.fullmatch(name) and name != "git"):
        task = next((word for word in words if word != "run"), "")
        if _CHECK_TASKS.fullmatch(os.path.basename(task)):
            return f"{name} {os.path.basename(task)}", [arg for arg in args if arg not in ("run", task)]
    return "", ()


def hides_status(shell_args: Sequence[str], later: Sequence[LinePart]) -> bool:
    """Whether an inner shell would lose the exit code of the command that the parts `later` follow."""
    text = "\n".join(shell_args)
    joints = [part.joint for part in later if part.joint]
    if joints[:1] == ["|"] and "pipefail" not in text:
        return True
    return "||" in joints or (";" in joints and not _STOPS_ON_FAILURE.search(text))


def _sort(args: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """A check's paths, its filters, and the other options that may change its result."""
    paths: list[str] = []
    filters: list[str] = []
    options: list[str] = []
    rest = iter(args)
    may_be_value = False
    for arg in rest:
        option, equals, value = arg.partition("=")
        is_unknown = False
        if _FILTER_WITH_VALUE.fullmatch(option):
            filters.append(f"{option} {value if equals else next(rest, '')}")
        elif _FILTER.fullmatch(arg):
            filters.append(arg)
        elif _COSMETIC_WITH_VALUE.fullmatch(option):
            if not equals:
                next(rest, None)
        elif not arg.startswith("-") and not may_be_value:
            paths.append(os.path.normpath(arg.removesuffix("/...").replace("::", "/")))
        elif not _COSMETIC.fullmatch(arg):
            options.append(arg)
            is_unknown = arg.startswith("-") and not equals
        may_be_value = is_unknown
    return paths, filters, options

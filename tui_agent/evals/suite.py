"""Suites: TOML files of scenarios."""

import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tui_agent.config.sources import suggestion
from tui_agent.core.errors import AgentError
from tui_agent.workspace.files import read_text

SHIPPED = Path(__file__).with_name("shipped")
FILE_LIMIT = 5_000_000


class Scenario(Struct, frozen=True, forbid_unknown_fields=True):
    """A task, the files that it starts from, and the command that tells whether it was done."""

    name: str
    task: str
    check: str
    files: dict[str, str] = {}
    check_files: dict[str, str] = {}
    """Written only once the model has finished."""
    protect: tuple[str, ...] = ()
    """Those of `files` that are put back before the check."""
    expect: str = ""
    """Text that the check must print, so that code which exits early does not pass."""
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60

    def __post_init__(self) -> None:
        for key in "name", "task", "check":
            if not getattr(self, key).strip() or "\0" in getattr(self, key):
                raise ValueError(f"`{key}` must hold some text, with no NUL")
        paths = {name: PurePosixPath(name) for name in self.files | self.check_files}
        folders = {folder for path in paths.values() for folder in path.parents}
        for name, path in paths.items():
            if path.is_absolute() or ".." in path.parts or not path.name or "\0" in name or "\\" in name:
                raise ValueError(f"{name!r} must be a relative path inside the scenario's folder, such as src/a.py")
            if path in folders:
                raise ValueError(f"{name!r} cannot be both a file and a folder")
        if unknown := [name for name in self.protect if name not in self.files]:
            raise ValueError(f"`protect` names {unknown[0]!r}, which is not one of its `files`")

    @property
    def trusted_files(self) -> dict[str, str]:
        """What the check can rely on, whatever the model did."""
        return {name: self.files[name] for name in self.protect} | self.check_files


class _File(Struct, forbid_unknown_fields=True):
    scenario: list[dict[str, Any]] = []
    version: Literal[1] = 1


def load(path: Path) -> list[Scenario]:
    """The scenarios of a file, or of a folder's `*.toml` files."""
    files = sorted(path.glob("[!.]*.toml")) if path.is_dir() else [path]
    scenarios = [scenario for file in files for scenario in _read(file)]
    if not scenarios:
        raise AgentError(f"{path} has no scenarios. Each is a [[scenario]] table in a .toml file.")
    name, times = Counter(scenario.name for scenario in scenarios).most_common(1)[0]
    if times > 1:
        raise AgentError(f"{path} has {times} scenarios named {name!r}. Give each a name of its own.")
    return scenarios


def select(scenarios: list[Scenario], patterns: list[str]) -> list[Scenario]:
    """Those that a pattern names, or with no patterns all."""
    names = [scenario.name for scenario in scenarios]
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (matching := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            hint = suggestion(pattern, names) or f" There are: {', '.join(names)}."
            raise AgentError(f"No scenario is named {pattern!r}.{hint}")
        chosen |= matching
    return [scenario for scenario in scenarios if scenario.name in chosen]


def _read(path: Path) -> list[Scenario]:
    place, scenarios = str(path), []
    try:
        for number, table in enumerate(msgspec.convert(tomllib.loads(read_text(path, FILE_LIMIT)), _File).scenario, 1):
            place = f"{path}, scenario {table.get('name') or number}"
            scenarios.append(msgspec.convert(table, Scenario))
    except OSError as error:
        raise AgentError(f"Cannot read the suite {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        quote = ' Put file names in quotes, as "a.py".' if "got `object` - at `$." in str(error) else ""
        raise AgentError(f"{place}: {error}.{quote}") from None
    return scenarios

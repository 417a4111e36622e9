"""What well-known programs do with their arguments. A program that is not here may do anything."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import Risk


class Effect(Struct, frozen=True):
    """What one run of a program does, as far as its arguments show."""

    risk: Risk = Risk.COMMAND
    reason: str = "may change files"
    reads: Sequence[str] = ()
    may_read: Sequence[str] = ()
    """Read if they exist: otherwise they are patterns, revisions or the like."""
    names: Sequence[str] = ()
    """Words that could be paths, put to an unknown use."""
    writes: Sequence[str] = ()
    destroys: Sequence[str] = ()
    """Written so that what was there is lost."""
    warning: str = ""
    flag: str = ""
    """The argument that makes this run worse than the program's usual ones. An allow rule has to name it."""
    prints: bool = False
    """It may print the content of what it reads."""
    searches: Sequence[str] = ()
    """Folders from which it may print any file, named or not."""
    follows_links: bool = False
    stages: Sequence[str] = ()
    """Paths from which it puts untracked files into git, which can then print them."""
    stages_ignored: bool = False
    runs_script: bool = False
    """It follows a script that may touch more than these paths."""

    def at_least(self, other: "Effect") -> "Effect":
        """This effect with the risk of `other`, where that is greater."""
        if {self.risk, other.risk} == {Risk.OUTSIDE_READ, Risk.COMMAND}:
            return replace(self, risk=Risk.OUTSIDE)
        if self.risk.value >= other.risk.value:
            return self
        return replace(self, risk=other.risk, reason=other.reason, warning=self.warning or other.warning)


class _ReadingProgram(Struct, frozen=True):
    """A program that only reads, unless an argument matches `unless`.

    `filters` matches the options with which it reads nothing but its operands, and `valued` those whose value is no
    path. With `script`, its first operand is a pattern or a program.
    """

    unless: str = "(?!)"
    filters: str = "(?!)"
    valued: str = "(?!)"
    script: bool = False


_ANY = ".*"
_GREP = r"-[FHPRSchilnoqsvwx]*[ABCme]|--(include|exclude|exclude-dir|regexp)"
_GREPS = ("grep", "egrep", "fgrep")
_GREP_READER = _ReadingProgram(
    filters=r"-[ABCEFGHPabcehilmnoqsvwx\d]+", valued=_GREP + "|-[EFHIilnorvw]+[ABCme]", script=True
)
_READERS = {
    **dict.fromkeys(("cat", "tac", "nl", "rev", "paste", "comm", "fold", "column"), _ReadingProgram(filters=_ANY)),
    **dict.fromkeys(("head", "tail"), _ReadingProgram(filters=_ANY, valued="-[nc]")),
    **dict.fromkeys(_GREPS, _GREP_READER),
    **dict.fromkeys(
        ("du", "stat", "diff", "cmp", "od", "hexdump", "strings", "realpath", "readlink"), _ReadingProgram()
    ),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "shasum", "cksum"), _ReadingProgram()),
    "test": _ReadingProgram("-v"),  # it runs any substitution in a subscript, quoted or not
    "ls": _ReadingProgram(filters="-[1AFSadhlrt]+"),
    "wc": _ReadingProgram(filters="-[Lclmw]+"),
    "cut": _ReadingProgram(filters=_ANY, valued="-[bcdf]"),
    "uniq": _ReadingProgram(filters=_ANY, valued="-[fsw]"),
    "sort": _ReadingProgram(r"-\w*[oT].*|--(o|co|te).*", r"-[Vbfghnru]*([kt].*)?", "-[kt]"),
    "file": _ReadingProgram(r"-\w*C.*|--co.*"),
    "tree": _ReadingProgram(r"-\w*[oR].*", valued="-[ILP]"),
    "rg": _ReadingProgram(r"--(pre|hostname-bin)(=.*)?", valued=_GREP + "|-[gtT]|--glob", script=True),
    "jq": _ReadingProgram(script=True),
    "sed": _ReadingProgram(r"-[a-zA-Z]*[fiI].*|--[fi].*|-\w*e.+|--e.*", script=True),
    "awk": _ReadingProgram(
        r"-[^Fv].*|.*(system|getline|ENVIRON|@).*|(?>.*?print).*[>|].*", valued="-[Fv]", script=True
    ),
    "find": _ReadingProgram(r"-(delete|exec|execdir|ok|okdir|fprint0?|fprintf|fls)"),
}
_PRINTS_NO_CONTENT = re.compile(r"ls|du|wc|stat|test|file|tree|find|realpath|readlink|\w+sum")
_OTHER_PRINTERS = re.compile(r"base(32|64)|xxd|less|more|bat|[bx]?zcat|yq|iconv|fmt|pr|shuf|(un)?expand|[gmn]awk")
_OTHER_SEARCHERS = re.compile(r"ag|ack|ug|[gruz]grep")
_FOLLOWS_LINKS = {**dict.fromkeys(_GREPS, r"-\w*[RS].*|--der.*"), "rg": r"-\w*L.*|--follow", "diff": _ANY}
_LONG_OPTION = r"--(?!(recursive|hidden|line-number|ignore-case|fixed-strings|word-regexp|count)$)[^=]+"
_MAY_TAKE_VALUE = {
    **dict.fromkeys(_GREPS, r"-\w*[ABCDdm]|-\w*[ef].*|" + _LONG_OPTION),
    "rg": r"-\w*[ABCEMTdgjmrt]|-\w*[ef].*|" + _LONG_OPTION,
}
_PATHLESS = {
    **dict.fromkeys(("echo", "true", "false", ":", "pwd", "tr", "seq", "sleep"), Risk.HARMLESS_COMMAND),
    **dict.fromkeys(("basename", "dirname", "uname", "whoami", "nproc", "printf", "date"), Risk.HARMLESS_COMMAND),
    **dict.fromkeys(("which", "type", "command"), Risk.READING_COMMAND),
}
_PATHLESS_UNLESS = {"command": "-[^v].*", "printf": r"-v.*|.*%[^a-zA-Z]*n.*", "date": r"(?!\+|-[uIR]$).*"}
_ADDRESS = r"(?:\d+|\$|\+\d+|/(?:\\.|[^/\\\n])*/)"
_SED_COMMAND = r"[pdq=]|[aic](?:\\\n)?+[^\n]*+|[sy]([/|#,:@])(?:(?:\\.|(?!\1)[^\\\n])*\1){2}[gIip\d]*"
_SED_STEP = rf"(?:[\s{{]*+{_ADDRESS}(?:,{_ADDRESS})?!?)*+[\s{{]*+(?:{_SED_COMMAND}|(?=\}}))[ }}]*+"
_SED_PRINTS = re.compile(rf"(?:{_SED_STEP}(?:[;\n]|$))+\s*")
_SED_REACHES_FURTHER = r"-[a-zA-Z]*(f.*|e.+|[iI].*/.*)|--([ef].*|i.*/.*)"  # an unseen script, or backups elsewhere

_WRITERS = ("touch", "mkdir", "rmdir", "chmod", "chown", "chgrp")
_COPIERS = ("cp", "mv", "ln", "install", "rsync")
_DESTROYERS = {"rm": "deletes files", "unlink": "deletes a file", "shred": "wipes files", "truncate": "cuts files"}
_MACHINE = re.compile(r"sudo|doas|su|mkfs.*|wipefs|fdisk|parted|shutdown|reboot|halt|poweroff")

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
INTERPRETERS = re.compile(
    r"(python|pypy|node|ruby|perl|php|lua|tclsh)[\d.]*|deno|bun|Rscript|java|osascript|pwsh|[gmn]?awk|sed|ssh"
    r"|eval|source|\.|trap|alias|" + "|".join(SHELLS)
)
FAMILIES = re.compile(
    r"git|gh|npm|pnpm|yarn|uv|pip[\dx]?|poetry|conda|cargo|go|docker|podman|kubectl|aws|gcloud|terraform|brew"
    r"|apt(-get)?|systemctl|dotnet|bundle|gem"
)
"""Programs whose subcommands differ so much that a rule has to name one."""


def effect(name: str, args: Sequence[str], cwd: str) -> Effect:
    """What the program `name` does with `args`."""
    if name in _READERS:
        return _reading(name, args, cwd)
    if name in _PATHLESS and (args or name != "command") and not first(_PATHLESS_UNLESS.get(name, "(?!)"), args):
        return Effect(_PATHLESS[name], "runs a command")
    paths = operands(args)
    if name in ("cd", "pushd"):
        return Effect(Risk.HARMLESS_COMMAND, "changes folder", reads=paths[:1] or [os.path.expanduser("~")])
    if name in _DESTROYERS:
        return Effect(destroys=operands(args, "-s" if name == "truncate" else "(?!)"), warning=_DESTROYERS[name])
    if name in _WRITERS or (name == "tee" and first(r"-\w*a\w*|--append", args)):
        return Effect(writes=paths)
    if name == "tee":
        return Effect(destroys=paths)
    if name in _COPIERS:
        return _copying(name, args, cwd)
    if name == "dd":
        source, target = (
            [os.path.expanduser(arg[3:]) for arg in args if arg.startswith(key)] for key in ("if=", "of=")
        )
        if target:
            return Effect(reads=source, destroys=target, warning="overwrites raw data")
        return Effect(reads=source, prints=True)
    if _MACHINE.fullmatch(name):
        return Effect(Risk.OUTSIDE, "acts on the whole machine", warning="can change the whole machine")
    if name == "perl" and (flag := first(r"-[0-9lnp]*i.*", args)):
        return Effect(destroys=operands(args, r"-\w*[eE]"), flag=flag)
    names = [*paths, *attached(args)]
    if _OTHER_SEARCHERS.fullmatch(name):
        return Effect(names=names, prints=True, searches=paths[1:] or ["."])
    if _archives_to_output(name, args):
        return _archiving(name, args, names)
    return Effect(names=names, prints=bool(_OTHER_PRINTERS.fullmatch(name)))


def writes_only_operands(name: str, effect: Effect) -> bool:
    """Whether the paths in `effect` are all that the program changes."""
    if name == "sed":
        return bool(effect.destroys) and not effect.runs_script
    return name in (*_WRITERS, *_DESTROYERS, "tee", "cp", "mv", "ln", "dd")


def first(pattern: str, args: Sequence[str]) -> str:
    """The first argument that is all of `pattern`, or ""."""
    return next((arg for arg in args if re.fullmatch(pattern, arg, re.DOTALL)), "")


def operands(args: Sequence[str], valued: str = "(?!)") -> list[str]:
    """The arguments that are neither options nor the values of the `valued` ones."""
    found: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg == "--":
            found += rest
        elif not arg.startswith("-"):
            found.append(arg)
        elif re.fullmatch(valued, arg):
            next(rest, None)
    return found


def attached(args: Sequence[str], valued: str = "(?!)") -> list[str]:
    """The values in `--option=value` and `-ovalue`, other than those of the `valued` options."""
    pairs = [arg.partition("=")[::2] if arg[1] == "-" else (arg[:2], arg[2:]) for arg in args if re.match("-.", arg)]
    return [value for option, value in pairs if value and not re.fullmatch(valued, option)]


def _reading(name: str, args: Sequence[str], cwd: str) -> Effect:
    reader = _READERS[name]
    args = ["/dev/stdin" if arg == "-" else arg for arg in args]  # an operand, and those after it count from it
    paths, flag = operands(args, reader.valued), first(reader.unless, args)
    if name == "find":
        paths = _starting_points(args)
    elif name == "sed":
        scripts = _values(r"-\w*e", args) or paths[:1]
        paths = [path for path in paths if path not in scripts]
        flag = flag or next((script for script in scripts if not _SED_PRINTS.fullmatch(script)), "")
    elif reader.script and not first(r"-\w*[ef].*|--(reg|file|from).*", args):
        paths = paths[1:]
    values = attached(args, reader.valued)
    if name == "uniq" and len(paths) > 1:
        return Effect(reads=paths[:1], destroys=paths[1:], flag=paths[1])
    if name == "find" and "-delete" in args:
        return Effect(destroys=paths, warning="deletes files", flag=flag)
    if name == "sed" and first(r"-[a-zA-Z]*[iI].*|--i.*", args):
        return Effect(destroys=paths, flag=flag, runs_script=not _sed_only_edits(args))
    reading = Effect(
        reads=paths,
        prints=not _PRINTS_NO_CONTENT.fullmatch(name),
        searches=_searched(name, args, paths, cwd),
        follows_links=bool(first(_FOLLOWS_LINKS.get(name, "(?!)"), args)),
    )
    if flag:
        output = _values(r"-o|-f(print.?|ls)", args)
        return replace(reading, names=values, destroys=output if name != "find" or flag[1] == "f" else (), flag=flag)
    plain = reader.filters != "(?!)" and all(re.fullmatch(reader.filters, arg) for arg in args if re.match("-.", arg))
    risk = Risk.HARMLESS_COMMAND if plain else Risk.READING_COMMAND
    return replace(reading, risk=risk, reason="reads files", may_read=values)


def _values(option: str, args: Sequence[str]) -> list[str]:
    return [value for arg, value in pairwise(args) if re.fullmatch(option, arg)]


def _sed_only_edits(args: Sequence[str]) -> bool:
    """Whether every script is in sight, and has no command such as `w` or `e`."""
    words = [word for word in operands(args) if word]  # macOS has `-i ''`
    scripts = _values(r"-[Enrsuz]*e", args) or words[:1]
    return not first(_SED_REACHES_FURTHER, args) and all(map(_SED_PRINTS.fullmatch, scripts))


def _searched(name: str, args: Sequence[str], paths: Sequence[str], cwd: str) -> Sequence[str]:
    """The folders whose files a reading program may print."""
    if name == "diff":
        return [*paths, *attached(args)]
    if name != "rg" and not (name in _GREPS and first(r"-\w*[RSdr].*|--(rec|dir|der).*", args)):
        return ()
    # An option's value may have been taken for a path, and with no real path it searches the present folder.
    doubtful = [
        arg for arg in args if re.fullmatch(_MAY_TAKE_VALUE[name], arg) and not re.fullmatch(_READERS[name].valued, arg)
    ]
    existing = [path for path in paths if os.path.exists(os.path.join(cwd, path))]
    return paths if len(existing) > len(doubtful) else [".", *paths]


def _archives_to_output(name: str, args: Sequence[str]) -> bool:
    """Whether the program packs files and writes the result to its standard output."""
    line = " ".join(args)
    if name in ("tar", "gtar", "bsdtar"):
        creates = re.search(r"^\w*c|(^| )(-[a-zA-Z]*c|--create)", line)
        names_a_file = re.search(r"^\w*f|(^| )(-[a-zA-Z]*f|--file\b(?!s))", line)
        return bool(creates and (not names_a_file or first(r"(-\w*f|--file=)?(-|/dev/stdout|/dev/fd/1)", args)))
    if name in ("gzip", "bzip2", "xz", "zstd"):
        return bool(first(r"-\w*c\w*|--(to-)?stdout", args))
    return (name == "zip" and "-" in args) or (name == "cpio" and bool(first(r"-\w*o\w*|--create", args)))


def _archiving(name: str, args: Sequence[str], names: Sequence[str]) -> Effect:
    if name == "cpio" or first(r"-[T@].*|--files-from.*", args):  # it is given a list of names
        return Effect(names=names, prints=True, searches=["/"])
    follows_links = name == "zip" or bool(first(r"-?[a-zA-Z]*[hL][a-zA-Z]*|--dereference", args))
    return Effect(names=names, prints=True, searches=names, follows_links=follows_links)


def _starting_points(args: Sequence[str]) -> list[str]:
    points = []
    for arg in args:
        if not arg.startswith(("-", "(", "!")):
            points.append(arg)
        elif arg not in ("-H", "-L", "-P", "-E"):
            break
    return points or ["."]


def _copying(name: str, args: Sequence[str], cwd: str) -> Effect:
    *sources, target = operands(args, "-m|--exclude" if name in ("install", "rsync") else "-S") or ["."]
    flags, warning = r"--(delete.*|remove-source-files|t.*)", "deletes files"
    if name != "rsync":
        flags, warning = flags + "|-[a-z]*[tT].*", ""
    if flag := first(flags, args):
        paths = [*sources, target, *(arg.partition("=")[2] for arg in args if arg.startswith("--t"))]
        return Effect(names=paths, destroys=paths, warning=warning, flag=flag)
    inside = os.path.isdir(os.path.join(cwd, target))
    targets = [os.path.join(target, os.path.basename(source)) for source in sources] if inside else [target]
    if name == "ln":
        return Effect(names=sources, destroys=targets)
    return Effect(reads=sources, writes=sources if name == "mv" else (), destroys=targets)


_REACHES_OUT = re.compile(
    r"""(?: curl|wget|ssh|scp|sftp|gh|aws|gcloud|az|kubectl|docker|podman|sudo|systemctl|apt|apt-get|dnf|brew
        | (?:python[\d.]*\ -m\ |uv\ )?pip[\d.x]*\ (?:install|download|uninstall) | uv\ (?:add|sync|lock|tool)
        | (?:npm|pnpm|yarn|bun|poetry|cargo|gem|bundle|composer|pre-commit)\ (?:install|i|ci|add|update|publish)
        | go\ (?:get|install|mod\ (?:download|tidy))
    )(?:\ .*)?""",
    re.VERBOSE | re.DOTALL,
)


def reaches_out(name: str, args: Sequence[str]) -> bool:
    """Whether a command plainly needs the network or the rest of the machine, and so would fail in the sandbox."""
    return _REACHES_OUT.fullmatch(" ".join([name, *args])) is not None

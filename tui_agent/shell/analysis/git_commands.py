"""What a git command does. The sandbox keeps `.git` read-only, so whatever writes to it has to run outside."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from tui_agent.core.action import Risk
from tui_agent.shell.analysis.programs import Effect, attached, first, operands

_LISTING = r"-[arlv]+|-n\d*|--(all|remotes|list|verbose|show-current|no-color|(sort|format)=[^\0]*)"
_READING = re.compile(
    r"(status|log|shortlog|diff|show|blame|grep|ls-files|ls-tree|rev-parse|rev-list|describe|merge-base|show-ref"
    r"|for-each-ref|check-ignore|cat-file|name-rev|diff-tree|(stash|worktree)\0list|stash\0show|reflog\0show"
    r"|submodule\0status|(branch|tag)\0(-l|--list|--contains|--merged|--no-merged)(?!.*\0-))(\0.*)?"
    rf"|(branch|tag|remote|reflog)(\0({_LISTING}))*|version|--version",
    re.DOTALL,
)
_READING_OUTSIDE = re.compile(r"config(\0--(global|local|system))?\0(-l|--list|(--get(-all)?\0|get\0)?[\w.-]+\.[\w-]+)")
_RUNS_OR_WRITES = r"--(ou|op|ext-d|textc|filters).*|-[a-zA-Z]*O.*"

_NAMES_ONLY = re.compile("log|shortlog|reflog|status|branch|tag|remote|worktree|describe|ls-files|rev-parse|merge-base")
_NO_CONTENT = (
    rf"[^-].*|--|-\d+|-[sbz]+|-u(no|all)|{_LISTING}|--(oneline|graph|decorate|stat|shortstat|name-only|name-status"
    r"|reverse|no-merges|first-parent|follow|short|branch|porcelain|others|cached|exclude-standard|tags|abbrev-ref"
    r"|show-toplevel|pretty|date|author|since|until|grep|max-count)(=.*)?"
)
_PRINTING = re.compile(  # those that can print content, whatever else their options make them do
    r"(log|show|diff(-\w+)?|range-diff|blame|annotate|grep|cat-file|whatchanged|archive|fast-export|stash\0show)(\0.*)?"
    r"|format-patch.*\0--stdout.*"
    r"|(add|checkout|restore|reset|stash|commit).*\0(-p|--patch)(\0.*)?"
    r"|commit(?=.*\0--dry-run).*\0-(v|-verb).*",
    re.DOTALL,
)
_FORCING = {"add": r"-\w*f\w*|--force", "stage": r"-\w*f\w*|--force", "stash": r"-\w*a\w*|--all"}
_DESTRUCTIVE = {  # a subcommand, the argument that makes it so, and why
    "reset": ("--ha.*|--merge", "discards uncommitted changes"),
    "checkout": (r"--|\.|-f|--force", "discards uncommitted changes"),
    "switch": ("-f|--force|--discard-changes", "discards uncommitted changes"),
    "restore": ("[^-].*", "discards uncommitted changes"),
    "clean": (r"-\w*f\w*|--force", "deletes untracked files"),
    "rm": ("[^-].*", "deletes files"),
    "push": (r"-\w*[fd]\w*|--(force.*|delete|mirror|prune)|[+:].*", "overwrites or deletes on the remote"),
    "branch": (r"-\w*[DMf]\w*|--force", "can drop unmerged commits"),
    "stash": ("drop|clear", "drops stashed work"),
    "reflog": ("expire|delete", "drops the record of past commits"),
    "filter-branch": (".*", "rewrites history"),
}


def subcommand_at(args: Sequence[str]) -> int:
    """How many of `args` are git's own options."""
    index = 0
    while index < len(args) and args[index].startswith("-") and args[index] != "--version":
        index += 2 if args[index] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace") else 1
    return min(index, len(args))


def git_effect(args: Sequence[str]) -> Effect:
    """What git does with `args`."""
    start = subcommand_at(args)
    own, (name, *rest) = args[:start], args[start:] or ("",)
    folders = [folder for option, folder in pairwise(own) if option == "-C"]
    base = os.path.join("", *folders)
    words = operands(rest, "-m|--message|--grep|-[SGe]")
    paths = [os.path.join(base, word) for word in (*words, *attached(rest, "-m|--message"))]
    flag = first(r"-(?!(C|P|-no-pager|-no-optional-locks)$).*", own)
    line = "\0".join(args[start:])
    if _READING.fullmatch(line) and not (flag := flag or first(_RUNS_OR_WRITES, rest)):
        stored = [os.path.join(base, word.rpartition(":")[2]) for word in words if ":" in word and name != "grep"]
        untracked = first(r"--(no-i|unt|no-ex).*", rest) if name in ("grep", "diff") else ""
        return Effect(
            Risk.READING_COMMAND,
            "reads the repository",
            reads=[base, *stored],
            may_read=paths,
            prints=_prints(name, rest),
            searches=[base or ".", *paths] if untracked else (),
        )
    if _READING_OUTSIDE.fullmatch(line) and not flag:
        return Effect(Risk.OUTSIDE_READ, "reads your git settings")
    trigger, warning = _DESTRUCTIVE.get(name, ("(?!)", ""))
    cause = first(trigger, rest)
    return Effect(
        Risk.OUTSIDE,
        "may change the repository, which undo does not cover",
        reads=[base],
        names=paths,
        writes=paths if name in ("checkout", "restore", "rm", "mv", "clean") else (),
        warning=warning if cause else "",
        flag=cause or flag,
        prints=bool(_PRINTING.fullmatch(line)),
        stages=_staged(name, rest, base),
        stages_ignored=name == "update-index" or bool(first(_FORCING.get(name, "(?!)"), rest)),
    )


def _prints(name: str, args: Sequence[str]) -> bool:
    """Whether a subcommand that only reads may print the content of files."""
    if name == "status" and first(r"-\w*v\w*|--v.*", args):
        return True
    lists = _NAMES_ONLY.fullmatch(name) or (name == "diff" and first("--(stat|shortstat|name-only|name-status)", args))
    return not lists or not all(re.fullmatch(_NO_CONTENT, arg, re.DOTALL) for arg in args)


def _staged(name: str, args: Sequence[str], base: str) -> list[str]:
    """The paths from which untracked files get into the repository."""
    if name == "stash" and first(r"-\w*[au]\w*|--(all|include-untracked)", args):
        return ["/"]
    if name not in ("add", "stage", "update-index") or first("-u|--update", args):
        return []
    pathspecs = operands(args)
    if not pathspecs or first(r":.*|.*[*?\[$].*", pathspecs):
        return ["/"]
    return [os.path.join(base, path) for path in pathspecs]

"""Measure tui-agent, alone or beside its peers, and print Markdown tables of medians."""

import argparse
import compileall
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tui_agent
from benchmarks import inputs, speed, wide
from benchmarks.agents import AGENTS
from benchmarks.report import Report, hardware
from benchmarks.trial import Trial

Measure = Callable[[Trial], speed.Figures]

TABLES: dict[str, tuple[list[str], dict[str, Measure]]] = {
    "Beside the peers": (
        list(AGENTS),
        {
            "ready": speed.ready,
            "oneshot": speed.one_shot,
            "help": speed.help_and_version,
            "idle": speed.idle,
            **{f"stream-{kind}": partial(speed.stream, kind) for kind in inputs.STREAMS},
            **{f"keys-{kind}": partial(speed.keys, kind) for kind in inputs.STREAMS},
            "steps-run": speed.steps_headless,
            "steps-app": speed.steps_in_app,
        },
    ),
    "Tokens": (["us", "pi"], {"tokens": speed.tokens}),
    "Long conversations": (["us"], {"thousand": speed.thousand_steps, "resume": speed.resume}),
    "The cost of safety": (
        ["us"],
        {"stop": speed.stop, "sandbox": wide.sandbox, "checkpoints": wide.checkpoints, "scan": wide.first_scan},
    ),
    "Large inputs": (
        ["us"],
        {
            "wide-search": wide.search,
            "wide-ls": wide.list_dir,
            "wide-completion": wide.completion,
            "wide-edit": wide.edit,
            "wide-diffs": wide.diffs,
            "wide-blocks": wide.blocks,
            "wide-flood": wide.flood,
            "wide-undo": wide.undo,
            "wide-conversations": wide.conversations,
            "wide-memories": wide.memories,
        },
    ),
}
"""Each table's agents, and its measures by name."""


def main() -> int:
    options = _options()
    if options.peers:
        _isolate()
    compileall.compile_dir(Path(tui_agent.__file__).parent, quiet=1)
    report, failures, machine = Report(), [], hardware()
    trials = [  # the agents take turns, so that a drift in the machine's speed falls on all alike
        (title, name, measure, agent)
        for title, (agents, measures) in TABLES.items()
        for name, measure in measures.items()
        if not options.only or _chosen(name, options.only)
        for agent in options.agents * options.repeat
        if agent in agents
    ]
    with TemporaryDirectory(prefix="benchmarks-") as scratch:
        for title, name, measure, agent in trials:
            started, outcome = time.monotonic(), "done"
            try:
                with Trial(agent, Path(scratch), options.peers) as trial:
                    for figure in measure(trial):
                        report.add(title, name, agent, figure)
            except (AssertionError, OSError, subprocess.SubprocessError) as error:
                failures.append(f"\n**FAILED: {name}, {agent}**")
                outcome = f"FAILED: {error}\n"
            print(f"{name}, {agent}: {outcome} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(f"Medians of {options.repeat}. {machine}.", report.markdown(options.agents), *failures, sep="\n")
    return int(bool(failures))


def _options() -> argparse.Namespace:
    names = [name for _, measures in TABLES.values() for name in measures]
    listed = partial(str.split, sep=",")
    epilog = f"Names: {', '.join(names)}. One half of a name, such as stream or markdown, chooses all that have it."
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, epilog=epilog)
    parser.add_argument("--peers", type=os.path.abspath, metavar="DIR", help="where install_peers.sh put them")
    parser.add_argument("--only", type=listed, default=[], metavar="NAME,...", help="measures; all by default")
    parser.add_argument("--agents", type=listed, metavar=",".join(AGENTS), help="all by default, with --peers")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="runs of each; 3 by default")
    options = parser.parse_args()
    options.peers = options.peers and Path(options.peers)
    available = list(AGENTS) if options.peers else ["us"]
    options.agents = options.agents or available
    if unknown := [word for word in options.only if not any(_chosen(name, [word]) for name in names)]:
        parser.error(f"there is no measure called {unknown[0]}; --help lists them")
    if not set(options.agents) <= set(available):
        parser.error(f"the agents are {', '.join(AGENTS)}, and all but us need --peers")
    return options


def _chosen(name: str, only: list[str]) -> bool:
    return any(word in only for word in (name, *name.split("-")))


def _isolate() -> None:
    """The peers contact their makers, so start again in a network namespace that has loopback alone."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return
    if os.environ.get("BENCHMARKS_ISOLATED"):
        sys.exit("The new network namespace has more than loopback, so the peers were not run.")
    unshare = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
    again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.orig_argv[1:]]
    os.execvpe("unshare", unshare + again, os.environ | {"BENCHMARKS_ISOLATED": "1"})


if __name__ == "__main__":
    sys.exit(main())

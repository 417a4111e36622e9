"""Starting, streaming, stepping and resuming, and the tokens that a long task takes."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from statistics import median

from benchmarks import inputs, usage
from benchmarks.inputs import END
from benchmarks.report import Figure, Target
from benchmarks.server import Call, Script, Server
from benchmarks.terminal import PATIENCE
from benchmarks.trial import TASK, Trial

Figures = Iterator[Figure]


def ready(trial: Trial) -> Figures:
    trial.serve()
    trial.run(trial.headless())  # the very first start fills caches
    app = trial.launch()
    yield Figure("App ready for typing, s", app.ready() - app.started, Target(0.75, "pi"))
    if trial.agent.command[0].endswith("tui-agent"):
        app = trial.launch("--mode", "edits")
        yield Figure("App ready for typing with an option, s", app.ready() - app.started)


def one_shot(trial: Trial) -> Figures:
    trial.serve()
    trial.run(trial.headless())
    server = trial.serve()
    yield Figure("One-shot, start to exit, s", trial.run(trial.headless())[0], Target(1.35, "pi"))
    yield Figure("First request, bytes", next(one.size for one in server.exchanges() if one.step))


def help_and_version(trial: Trial) -> Figures:
    trial.serve()
    for option, prints in (("--help", "--version"), ("--version", ".")):
        yield Figure(f"`{option}`, s", trial.run([trial.agent.command[0], option], prints)[0], Target(0.15))


def idle(trial: Trial) -> Figures:
    trial.serve()
    app = trial.app()
    before = usage.cpu_seconds(app.process.pid)
    app.read(10)
    yield Figure("Idle CPU, %", (usage.cpu_seconds(app.process.pid) - before) * 10, Target(0.2))


def stream(kind: str, trial: Trial) -> Figures:
    """20,000 tokens at 1,000 a second, with nobody typing."""
    server, app = trial.serve(Script(answer=inputs.tokens(kind), rate=1000)), trial.app()
    before = usage.cpu_seconds(app.process.pid)
    shown = app.wait(END, app.say(TASK))
    app.settle()
    cpu = usage.cpu_seconds(app.process.pid) - before
    reply = next(one for one in server.exchanges() if one.step)
    rate = app.updates(reply.arrived, reply.answered) / (reply.answered - reply.arrived)
    target = Target(0.4, "pi") if kind == "markdown" else Target(1.5, "Stream CPU, markdown, s")
    yield Figure(f"Stream CPU, {kind}, s", cpu, target)
    yield Figure(f"Last token on screen, {kind}, ms", (shown - reply.answered) * 1000, Target(100))
    yield Figure(f"Screen updates a second, {kind}", rate, Target(12, at_least=True))
    yield Figure(f"Peak memory, {kind}, MB", usage.peak_megabytes(app.process.pid), Target(0.5, "pi"))


def keys(kind: str, trial: Trial) -> Figures:
    """The same stream, with five keys a second."""
    trial.serve(Script(answer=inputs.tokens(kind), rate=1000))
    app = trial.app()
    echoes = app.type_until(app.watch(END, app.say(TASK)), 0.2)
    yield Figure(f"Key echo, {kind}, median, ms", median(echoes) * 1000, Target(10))
    yield Figure(f"Key echo, {kind}, worst, ms", max(echoes) * 1000, Target(100))


def stop(trial: Trial) -> Figures:
    """Esc in the middle of a stream, and of a command that ignores TERM."""
    stubborn = Call("shell", {"command": "trap '' TERM; sleep 60"}, "")
    for what, script in (
        ("a stream", Script(answer=inputs.tokens("markdown"), rate=1000)),
        ("a command", Script([stubborn])),
    ):
        trial.serve(script)
        app = trial.app("--yolo")
        app.say(TASK)
        app.read(1.5)
        pressed = app.send("\x1b")
        yield Figure(f"Esc stops {what}, ms", (app.wait("Stopped.", pressed) - pressed) * 1000, Target(200))


def steps_headless(trial: Trial) -> Figures:
    server = trial.serve(trial.reads(100))
    server.release.clear()  # the process must be alive to be weighed
    with (trial.folder / "output").open("w+") as output:
        process = trial.start(trial.headless(), stdout=output, stderr=output)
        finishing = any(server.finishing.wait(1) for _ in range(PATIENCE) if process.poll() is None)
        memory = usage.peak_megabytes(process.pid)
        server.release.set()
        assert finishing and process.wait(PATIENCE) == 0, (trial.folder / "output").read_text()[-1500:]
    yield Figure("Reply to next request, headless, step 100, ms", _gap(server, 100), Target(0.6, "pi"))
    yield Figure("Peak memory, headless, 100 steps, MB", memory, Target(0.45, "pi"))


def steps_in_app(trial: Trial) -> Figures:
    server, app = trial.serve(trial.reads(100)), trial.app()
    app.wait(END, app.say(TASK))
    yield Figure("Reply to next request, app, step 100, ms", _gap(server, 100), Target(0.6, "pi"))
    yield Figure("Peak memory, app, 100 steps, MB", usage.peak_megabytes(app.process.pid), Target(0.5, "pi"))


def thousand_steps(trial: Trial) -> Figures:
    for where in ("headless", "app"):
        server = trial.serve(trial.reads(1000))
        if where == "app":
            app = trial.app("--max-steps", "2000")
            app.wait(END, app.say(TASK))
        else:
            trial.run(trial.headless("--max-steps", "2000"))
        early = f"Reply to next request, {where}, step 100 of 1,000, ms"
        yield Figure(early, _gap(server, 100))
        yield Figure(f"Reply to next request, {where}, step 1,000, ms", _gap(server, 1000))
        yield Figure(f"The worst of steps 981 to 1,000, {where}, ms", _gap(server, 1000, max))


def resume(trial: Trial) -> Figures:
    """A conversation of 2,000 requests, each with a read."""
    trial.serve(trial.reads(2000))
    trial.run(trial.headless("--max-steps", "4000"))
    app = trial.launch("--continue")
    yield Figure(
        "Resume 2,000 steps: ready, history shown, s", max(app.ready(), app.wait(END)) - app.started, Target(0.6)
    )
    app.settle()
    end = time.monotonic() + 1
    took = {"worst key echo": max(app.type_until(lambda: time.monotonic() > end, 0.1))}
    took["page up"] = app.repaint(app.send("\x1b[5~"))
    took["resize"] = app.repaint(app.resize(100, 30))
    took["focus change"] = app.repaint(app.send("\t"))
    app.repaint(app.send("\t"))
    app.repaint(app.send("\x15"))
    took["theme change"] = app.repaint(app.say("/theme light"))
    assert "light" in (trial.home / trial.agent.config_path).read_text(), "the theme did not change"
    for action, seconds in took.items():
        yield Figure(f"Resume 2,000 steps: {action}, ms", seconds * 1000, Target(100))


def tokens(trial: Trial) -> Figures:
    """200 reads in a 128,000-token window. A token is four bytes, and a cached one costs a tenth."""
    server = trial.serve(trial.reads(200)._replace(cached=True), window=128_000)
    trial.run(trial.headless())
    requests = server.exchanges()
    cost = sum(one.size / 4000 * (1 - 0.9 * one.shared) for one in requests)
    yield Figure("Input over 200 steps, thousand tokens", sum(one.size / 4000 for one in requests), Target(0.5, "pi"))
    yield Figure("Its cost with caching, thousand full-price tokens", cost, Target(0.65, "pi"))
    yield Figure("Summary requests among them", sum(not one.step for one in requests))


def _gap(server: Server, step: int, typical: Callable[[Iterable[float]], float] = median) -> float:
    """The milliseconds from a reply's end to the next request, over the 20 steps up to `step`."""
    steps = [one for one in server.exchanges() if one.step][step - 20 : step + 1]
    return typical(after.arrived - before.answered for before, after in pairwise(steps)) * 1000

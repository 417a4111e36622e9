"""What safety costs, and the other features on large inputs: headless, through the Python API and in the app."""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from benchmarks import inputs
from benchmarks.inputs import END
from benchmarks.protocols import Call
from benchmarks.report import Figure, Target
from benchmarks.server import Script
from benchmarks.speed import Figures
from benchmarks.trial import TASK, Trial

FILES, SIZE = 50_000, 512
PAUSE = 0.04
"""Seconds between keys: short enough to land in any freeze that matters."""


def sandbox(trial: Trial) -> Figures:
    trial.serve()
    for files in (1000, FILES):
        trial.use_tree(files, SIZE)
        yield Figure(f"Sandbox, added to a command, {files:,} files, ms", trial.probe("sandbox") * 1000, Target(15))


def checkpoints(trial: Trial) -> Figures:
    trial.serve()
    for step, files, bound in (("edit", 1000, 10), ("command", 1000, 30), ("command", FILES, 400)):
        trial.use_tree(files, SIZE)
        seconds = trial.probe("checkpoint", step, inputs.source_path(7))
        yield Figure(f"Checkpoint, added to each {step}, {files:,} files, ms", seconds * 1000, Target(bound))


def first_scan(trial: Trial) -> Figures:
    trial.use_tree(FILES, SIZE)
    trial.serve()
    app = trial.launch()
    started = app.ready()
    echoes = app.type_until(app.at_rest(0.3), PAUSE)  # the typing itself takes a share
    seconds = time.monotonic() - started
    saved = sum(path.stat().st_size for path in trial.home.rglob("*") if path.is_file())
    assert saved > FILES * 20, "the scan saved next to nothing"
    yield Figure("First scan of 50,000 files, until at rest (to 0.5 s), s", seconds)
    yield _echo("First scan of 50,000 files", echoes)


def search(trial: Trial) -> Figures:
    trial.use_tree(FILES, SIZE)
    call = Call("search", {"pattern": inputs.stamp(FILES - 1)}, inputs.source_path(FILES - 1))
    yield from _everywhere(trial, "Search in 50,000 files", Script([call]))
    trial.environment["PATH"] = str(Path(sys.executable).parent)
    yield from _everywhere(trial, "Search in 50,000 files without rg", Script([call]))


def list_dir(trial: Trial) -> Figures:
    trial.use_tree(FILES, SIZE)
    yield from _everywhere(trial, "list_dir in 50,000 files", Script([Call("list_dir", {"depth": 3}, "pkg19")]))


def completion(trial: Trial) -> Figures:
    trial.use_tree(FILES, SIZE)
    trial.serve()
    app = trial.app()
    asked = app.send(f"@module{FILES - 1}")
    yield Figure("`@` completion in 50,000 files, s", app.wait("pkg19/", asked) - asked)
    app.repaint(app.send("\x15"))
    end = app.send("@") + 2
    yield _echo("`@` completion in 50,000 files", app.type_until(lambda: time.monotonic() > end, PAUSE))


def edit(trial: Trial) -> Figures:
    label, path, random = "Edit in 20,000 lines", trial.work / "large.py", Random(inputs.SEED)
    text = inputs.code(random, 10_000) + "LIMIT = 'old'\n" + inputs.code(random, 10_000)
    script = Script([Call("edit_file", {"path": path.name, "old_string": "'old'", "new_string": "'fresh'"})])

    def check_and_reset() -> None:
        assert path.read_text() == text.replace("'old'", "'fresh'"), "the edit was not made"
        path.write_text(text)

    path.write_text(text)
    yield from _everywhere(trial, label, script, "--allow", "edit_file", after=check_and_reset)
    trial.serve(script)
    app = trial.app()
    asked = app.say(TASK)
    yield Figure(f"{label}, until the approval shows its diff, s", app.wait("fresh", asked) - asked)
    app.read(0.6)  # the approval ignores keys at first
    app.wait(END, app.send("y"))
    check_and_reset()


def diffs(trial: Trial) -> Figures:
    """Approving an edit to a fifth of a file's 300,000 lines, and previewing the return of 5,000 deleted files."""
    label = "A diff of 360,000 lines"
    (trial.work / "large.py").write_text(inputs.code(Random(inputs.SEED), 300_000))
    edit = {"path": "large.py", "old_string": "return [", "new_string": "yield [", "replace_all": True}
    trial.serve(Script([Call("edit_file", edit)]))
    app = trial.app()
    asked = app.say(TASK)
    yield Figure(f"{label}, until the approval shows, s", app.wait("yield", asked) - asked)
    app.settle()
    yield Figure(f"{label}, jumping to its end, ms", app.repaint(app.send("\x1b[F")) * 1000, Target(100))
    app.wait(END, app.send("n"))

    label = "The undo of 5,000 deleted files"
    inputs.write_tree(trial.work, 5000, 4096)
    trial.serve(Script([Call("shell", {"command": "rm -r pkg*"})]))
    trial.run(trial.headless("--yolo"))
    app = trial.app("--continue")
    asked = app.say("/undo")
    echoes = app.type_until(app.watch("do it", asked), PAUSE, dialog=True)
    yield Figure(f"{label}, until the preview, s", app.seen("do it", asked) - asked)
    yield _echo(label, echoes)


def blocks(trial: Trial) -> Figures:
    """One block of 30,000 repeats, at 3,000 a second with everything expanded, and then resumed."""
    for name, (opening, repeated) in inputs.BLOCKS.items():
        closing = "</think>" * (name == "reasoning") + "\n\n"
        trial.serve(Script(answer=[opening, *[repeated] * 30_000, closing, END], rate=3000))
        app = trial.app()
        app.send("\x0f")
        yield _echo(f"30,000 repeats in {name}, streaming", app.type_until(app.watch(END, app.say(TASK)), PAUSE))
        app.settle()
        app.process.terminate()
        app.process.wait()
        app = trial.launch("--continue")
        app.ready()
        yield _echo(f"30,000 repeats in {name}, resuming", app.type_until(app.watch(END), PAUSE))
        app.process.terminate()


def flood(trial: Trial) -> Figures:
    command = f"yes '{inputs.words(Random(inputs.SEED), 12)}' | head -c 1000000000 && echo total $((6 * 7))"
    script = Script([Call("shell", {"command": command}, "total 42")])
    yield from _everywhere(trial, "A command that prints 1 GB", script, "--yolo")


def undo(trial: Trial) -> Figures:
    label = "Undo of 1,000 files"
    inputs.write_tree(trial.work, 1000, 4096)

    def restored() -> bool:
        return all((trial.work / inputs.source_path(n)).read_text() == inputs.source(n) for n in range(1000))

    def in_app() -> Figures:
        app = trial.app("--continue")
        asked = app.say("/undo")
        echoes = app.type_until(app.watch("do it", asked), PAUSE, dialog=True)
        yield Figure(f"{label}, app, until the preview, s", app.seen("do it", asked) - asked)
        app.settle()
        agreed = app.send("y")
        app.wait("Chat", agreed)
        echoes += app.type_until(app.watch("Undid", agreed), PAUSE)
        yield Figure(f"{label}, app, after agreeing, s", app.seen("Undid", agreed) - agreed)
        yield _echo(label, echoes)

    for way in (
        lambda: [Figure(f"{label}, headless, s", trial.run(["tui-agent", "undo", "--yes"], "Undid")[0])],
        lambda: [Figure(f"{label}, API, s", trial.probe("undo"))],
        in_app,
    ):
        trial.serve(Script([Call("shell", {"command": "sed -i s/revision/edition/ pkg*/*/*.py"})]))
        trial.run(trial.headless("--yolo"))
        assert not restored(), "the command changed nothing"
        yield from way()
        assert restored(), "the files did not come back"


def conversations(trial: Trial) -> Figures:
    """2,000 copies of a conversation of 20 reads, each under an id and a title of its own."""
    trial.serve(trial.reads(20))
    trial.run(trial.headless())
    [first], random = trial.home.rglob("conversations/*/*.jsonl"), Random(inputs.SEED)
    text = first.read_text()
    for number in range(1, 2000):
        name, title = f"{random.getrandbits(40):010x}", f"Chore{number} {inputs.words(random, 6)}"
        copy = re.sub(r'("at":\d+\.\d)\d*', rf"\g<1>{number:04}", text)  # equal times would make it a fork
        first.with_stem(name).write_text(copy.replace(first.stem, name).replace(TASK, title))
    yield Figure("`sessions` over 2,000 conversations, s", trial.run(["tui-agent", "sessions"], "Chore1999")[0])
    yield Figure("`stats` over 2,000 conversations, s", trial.run(["tui-agent", "stats"], "2,000 runs")[0])
    app = trial.app()
    asked = app.say("/resume")
    echoes = app.type_until(app.watch("Resume a conversation", asked), PAUSE, dialog=True)
    yield Figure("`/resume` over 2,000 conversations, s", app.wait("Chore", asked) - asked)
    yield _echo("`/resume` over 2,000 conversations", echoes)


def memories(trial: Trial) -> Figures:
    random, notes, wanted = Random(inputs.SEED), trial.folder / "notes", "The zeppelin service listens on port 4711"
    notes.write_text("\n".join([wanted, *(inputs.words(random, 15) for _ in range(9999))]))
    trial.serve()
    trial.probe("remember", str(notes))
    task = "Which request limit does the zeppelin worker check"
    yield from _everywhere(trial, "Retrieval from 10,000 memories", Script(given=wanted), task=task)


def _everywhere(
    trial: Trial, label: str, script: Script, *options: str, task: str = TASK, after: Callable[[], None] = lambda: None
) -> Figures:
    """One turn through each front end. Headless counts the whole process, and the API its first turn."""
    trial.serve(script)
    yield Figure(f"{label}, headless, s", trial.run(trial.headless(*options, task=task))[0])
    after()
    trial.serve(script)
    yield Figure(f"{label}, API, s", trial.probe("task", task))
    after()
    trial.serve(script)
    app = trial.app(*options)
    asked = app.say(task)
    echoes = app.type_until(app.watch(END, asked), PAUSE)
    after()
    yield Figure(f"{label}, app, s", app.seen(END, asked) - asked)
    yield _echo(label, echoes)


def _echo(label: str, echoes: list[float]) -> Figure:
    return Figure(f"{label}, worst key echo, ms", max(echoes) * 1000, Target(100))

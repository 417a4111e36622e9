"""Starts the real program by forking a process that has its imports loaded, which makes a run ten times cheaper."""

import contextlib
import importlib
import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
HEAVY = ("openai", "chardet", "psutil", "filelock", "sqlite3", "wcmatch.glob", "genai_prices", "difflib", "dotenv")


class Launcher:
    """Runs one program at a time. Where `can_mount`, they share mounts that nothing else on the machine sees."""

    def __init__(self):
        self.can_mount = sys.platform == "linux" and subprocess.run([*OWN_MOUNTS, "true"]).returncode == 0
        command = [*OWN_MOUNTS * self.can_mount, sys.executable, "-m", __name__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)

    def start(self, argv, cwd, output):
        """Start `argv`, with stdout and stderr in the file `output`, and return its process id."""
        order = {"argv": list(map(str, argv)), "cwd": str(cwd), "output": str(output), "env": dict(os.environ)}
        self.process.stdin.write(json.dumps(order).encode() + b"\n")
        return int(self.process.stdout.readline())

    def wait(self):
        """The exit code of what was last started."""
        return int(self.process.stdout.readline())

    def mount(self, *arguments):
        self.start(["mount", *arguments], "/", os.devnull)
        assert self.wait() == 0

    def view(self, path):
        """`path` as the programs see it."""
        return Path(f"/proc/{self.process.pid}/root{path}") if self.can_mount else path

    def close(self):
        self.process.communicate()


def serve():
    import tui_agent
    from tui_agent.core.loop import requests
    from tui_agent.workspace.text import decode

    ours = [module.name for module in pkgutil.walk_packages(tui_agent.__path__, "tui_agent.")]
    for name in (*HEAVY, *(name for name in ours if not any(part in name for part in (".tui", ".mcp.", "_worker")))):
        importlib.import_module(name)
    decode(b"text")
    requests.LONGEST_BACKOFF = 0.01
    for line in sys.stdin:
        if not (pid := os.fork()):
            with contextlib.suppress(KeyboardInterrupt):  # one that comes before the program's first line
                become(**json.loads(line))
            os._exit(130)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def become(argv, cwd, output, env):
    from tui_agent.__main__ import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, report = argv, os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(1, 2)
    os.write(report, b"%d\n" % os.getpid())
    if argv[0] != "tui-agent":
        os.execvp(argv[0], argv)
    main()


if __name__ == "__main__":
    serve()

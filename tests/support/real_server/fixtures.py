"""A real llama-server and a real Ollama, both serving a tiny model called `smol` with a window of 4,096 tokens.

`setup.sh DIR` installs them; the fixtures skip unless REAL_SERVERS names that folder. The model is far too small for
real work, so these test the protocol and not skill. Its template makes a turn one call and then text. It invents
commands: never approve its shell calls.

`granite_server` serves granite-4.0-350m, which chooses its own calls and can do a task of a step or two. It invents
paths and commands too: give it a temporary folder, and auto mode or the approval of one edit.
"""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ISOLATED = ["unshare", "--map-root-user", "--net"]
OLLAMA_PORT = 11434


@pytest.fixture(scope="session")
def real_dir():
    """The folder that `setup.sh` filled."""
    if not os.environ.get("REAL_SERVERS"):
        pytest.skip("run tests/support/real_server/setup.sh DIR and set REAL_SERVERS=DIR")
    return Path(os.environ["REAL_SERVERS"]).resolve()


@pytest.fixture(scope="session")
def llama_server(real_dir, tmp_path_factory):
    """The base URL of llama-server."""
    options = ["-c", "4096", "--chat-template-file", HERE / "tools.jinja"]
    with _llama(real_dir, "smol", options, tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture(scope="module")
def granite_server(real_dir, tmp_path_factory):
    """The base URL of a llama-server whose model is called `granite`."""
    if not (real_dir / "granite-q8.gguf").exists():
        pytest.skip("setup.sh could not download granite-4.0-350m")
    with _llama(real_dir, "granite", ["-c", "8192"], tmp_path_factory.mktemp("granite")) as url:
        yield url


@pytest.fixture(scope="session")
def ollama_server(real_dir, tmp_path_factory):
    """The base URL of an Ollama that can reach no network. Its model is not loaded yet."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ollama runs only in a network namespace, and none can be made here")
    home, ollama = tmp_path_factory.mktemp("ollama"), real_dir / "ollama/bin/ollama"
    (home / "Modelfile").write_text(f"FROM {real_dir / 'smol-q8.gguf'}\n{(HERE / 'Modelfile').read_text()}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, port = listener.fileno(), listener.getsockname()[1]
        command = [*ISOLATED, sys.executable, HERE / "relay.py", str(fd), str(OLLAMA_PORT), ollama, "serve"]
        with _serving(command, port, "/api/version", home, pass_fds=[fd]) as environment:
            environment["OLLAMA_HOST"] = f"127.0.0.1:{port}"
            subprocess.run([ollama, "create", "smol"], cwd=home, env=environment, check=True, capture_output=True)
            yield f"http://127.0.0.1:{port}/v1"
    shutil.rmtree(home / ".ollama")


@contextlib.contextmanager
def _llama(real_dir, model, options, home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [real_dir / "llama/bin/llama-server", "-m", real_dir / f"{model}-q8.gguf", "--alias", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "-np", "1", "-t", "1", "--temp", "0"]
    command += ["-n", "200", "--offline", "--no-webui", *options]
    with _serving(command, port, "/health", home):
        yield f"http://127.0.0.1:{port}/v1"


@contextlib.contextmanager
def _serving(command, port, path, home, **options):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "4096"}
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True, **options)
    try:
        deadline = time.monotonic() + 60
        while not _answers(port, path):
            assert process.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.05)
        yield environment
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False

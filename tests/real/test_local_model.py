"""The built-in model's install and serve path, with real llama.cpp and the tiny model."""

import asyncio
import os
import subprocess
import sys
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import psutil
import pytest

from tui_agent.config.load import load
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Request, UserMessage
from tui_agent.models.connect import connect

REQUEST = Request("Be brief.", [UserMessage("Say hello.")])


def quiet(channel, text):
    pass


@pytest.fixture
def name(real_dir, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "1024")
    monkeypatch.setenv("LLAMA_ARG_N_PREDICT", "8")
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    return f"local/{real_dir}/smol-q8.gguf"


@pytest.fixture
def on_path(real_dir, monkeypatch):
    monkeypatch.setenv("PATH", f"{real_dir}/llama/bin:{os.environ['PATH']}")


async def test_it_installs_llama_cpp_once_and_answers(root, home, name, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    questions, shown = [], []

    async def confirm(question):
        questions.append(question)
        return True

    model = connect(load(root, {}), name, confirm)
    for _ in range(2):
        await model.start(lambda channel, text: shown.append(text))
        assert (await model.reply(REQUEST, quiet)).text
        await model.close()
    [question] = questions
    assert "llama.cpp from conda-forge (" in question and len({text for text in shown if "%" in text}) > 2
    assert (home / "cache/llama.cpp/bin/llama-server").exists()


async def test_it_serves_behind_a_key_for_free_and_comes_back_after_a_crash(root, name, on_path):
    model = connect(load(root, {}), name)
    await model.start(quiet)
    usage = (await model.reply(REQUEST, quiet)).usage
    assert (model.priced, usage.cost, model.window) == (True, 0, 1024) and usage.tokens
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{model.endpoint.base_url}/chat/completions", b"{}")
    port = str(urlsplit(model.endpoint.base_url).port)
    [process] = [child for child in psutil.Process().children() if port in child.cmdline()]
    assert model.endpoint.key not in " ".join(process.cmdline())

    process.kill()
    await asyncio.to_thread(process.wait)
    await asyncio.sleep(0.1)  # for the exit to be noticed
    await model.start(quiet)
    assert (await model.reply(REQUEST, quiet)).text
    running = set(psutil.Process().children())
    await model.close()
    assert len(running - set(psutil.Process().children())) == 1


def test_the_server_dies_when_we_are_killed(root, name, on_path):
    code = (
        "import asyncio, pathlib, sys; from tui_agent.config.load import load\n"
        "from tui_agent.models.connect import connect\n"
        "model = connect(load(pathlib.Path(), {}), sys.argv[1]); asyncio.run(model.start(lambda *_: None))\n"
        "print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, name]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        children = psutil.Process(agent.pid).children(recursive=True)
        agent.kill()
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert children and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


async def test_a_file_that_is_no_model_is_explained(root, on_path):
    (root / "bad.gguf").write_text("not a model")
    with pytest.raises(ModelError, match=r"(?s)whole GGUF.*load"):
        await connect(load(root, {}), "local/bad.gguf").start(quiet)

import asyncio
import sys

import pytest
from huggingface_hub import constants

from tests.support.hub import DATA, HALF
from tui_agent.config.load import load
from tui_agent.core.errors import AgentError
from tui_agent.models.connect import connect
from tui_agent.models.local.weights import Weights

NAME = "local/me/tiny:tiny.gguf"


@pytest.fixture
def broken_server(tmp_path, monkeypatch):
    """A llama-server on PATH that gives up at once, showing what it was given."""
    program = tmp_path / "llama-server"
    program.write_text('#!/bin/sh\necho "context=$LLAMA_ARG_CTX_SIZE key=$GROQ_API_KEY hub=$LLAMA_ARG_HF_REPO."\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


async def fetch(report=lambda text: None):
    weights = Weights("me/tiny", "tiny.gguf")
    await weights.measure()
    await weights.fetch(report)
    return weights.path.read_bytes()


async def test_it_asks_once_with_the_size_and_shows_progress(root, hub, broken_server):
    questions, shown = [], []

    async def confirm(question):
        questions.append(question)
        return True

    for _ in range(2):
        with pytest.raises(AgentError, match="could not serve"):
            await connect(load(root, {}), NAME, confirm).start(lambda channel, text: shown.append((channel, text)))
    assert (questions, hub.starts) == (["Download tiny.gguf from Hugging Face (2 MB)?"], [0])
    assert ("status", "█" * 20 + " 100% of 2 MB, tiny.gguf from Hugging Face") in shown


async def refuse(question):
    return False


@pytest.mark.parametrize(("name", "confirm", "size"), [(NAME, refuse, "2 MB"), ("local", None, "2.7 GB")])
async def test_nothing_is_downloaded_without_a_yes(root, home, hub, broken_server, name, confirm, size):
    with pytest.raises(AgentError, match=f"{size}.*--yes"):
        await connect(load(root, {}), name, confirm).start(lambda *_: None)
    assert not hub.starts and not (home / "cache").exists()


@pytest.mark.parametrize(
    ("fault", "then", "starts"), [("cut", "", [0, HALF]), ("cut", "no ranges", [0, 0]), ("corrupt", "", [0, 0])]
)
async def test_a_failed_download_is_never_taken_for_a_whole_one(hub, fault, then, starts):
    hub.fault = fault
    with pytest.raises(AgentError, match="Could not fetch"):
        await fetch()
    assert not Weights("me/tiny", "tiny.gguf").done
    hub.fault = then
    assert (await fetch(), hub.starts) == (DATA, starts)


async def test_a_cancelled_download_goes_on_later(hub):
    hub.fault = "stall"
    task = asyncio.create_task(fetch(lambda text: " 50%" in text and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await fetch(), hub.starts) == (DATA, [0, HALF])


async def test_the_token_goes_to_the_hub_and_not_to_its_storage(hub):
    assert (await fetch(), hub.tokens) == (DATA, ["Bearer mine", None])


async def test_a_renamed_repository_is_followed(hub):
    weights = Weights("me/renamed", "tiny.gguf")
    assert await weights.measure() == len(DATA)
    await weights.fetch(lambda text: None)
    assert weights.path.read_bytes() == DATA


async def test_the_hub_librarys_settings_are_left_alone(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    await fetch()
    assert not constants.HF_HUB_DISABLE_TELEMETRY


async def test_the_users_hub_settings_apply(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    assert (await fetch(), hub.tokens) == (DATA, [None, None])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(AgentError, match="HF_HUB_OFFLINE"):
        await fetch()


async def test_two_at_once_download_it_once(hub):
    assert (await asyncio.gather(fetch(), fetch()), hub.starts) == ([DATA, DATA], [0])


async def test_an_unknown_file_or_a_missing_extra_is_explained(hub, monkeypatch):
    with pytest.raises(AgentError, match=r"other\.gguf.*Check its name"):
        await Weights("me/tiny", "other.gguf").measure()
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(AgentError, match=r"\.\[local\]"):
        await fetch()


@pytest.mark.parametrize(("tuned", "window", "context"), [(None, None, 32768), ("999", None, 999), ("999", 500, 500)])
async def test_the_server_gets_the_users_tuning_and_no_key(root, broken_server, monkeypatch, tuned, window, context):
    for module in "huggingface_hub", "rattler":
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setenv("GROQ_API_KEY", "secret")
    monkeypatch.setenv("LLAMA_ARG_HF_REPO", "other")
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", tuned) if tuned else monkeypatch.delenv("LLAMA_ARG_CTX_SIZE", False)
    (root / "my model.gguf").touch()
    with pytest.raises(AgentError, match=rf"context={context} key= hub=\."):
        await connect(load(root, {"context_window": window}), "local/my model.gguf").start(lambda *_: None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("local/me/tiny", "names no model"),
        ("local/gone.gguf", "There is no file"),
        ("local/me/tiny:../../x.gguf", "There is no file"),
        ("local/me/big:big-00001-of-00002.gguf", "one part of several"),
    ],
)
def test_a_bad_name_is_refused_at_once(root, name, words):
    with pytest.raises(AgentError, match=words):
        connect(load(root, {}), name)

import shutil

import pytest

from tests.support.shell import Bench
from tui_agent.shell.sandbox import bubblewrap


@pytest.fixture(params=["missing", "old"])
def lacking(request, tmp_path, monkeypatch):
    """A PATH whose bubblewrap is absent, or knows no overlays."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("bash", "touch"):
        (programs / name).symlink_to(shutil.which(name))
    if request.param == "old":
        script = f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
        (programs / "bwrap").write_text(script)
        (programs / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))


async def test_conda_forges_build_gives_a_sandbox_with_rehearsals(root, lacking):
    bench = Bench(root)
    download = await bench.sandbox.upgrade()
    assert await download.measure() > 0 and not await bench.sandbox.can_rehearse()
    await bench.sandbox.install(download, lambda progress: None)
    assert "made" in (await bench.rehearse("echo made > file")).diff and not (root / "file").exists()
    assert await Bench(root).sandbox.upgrade() is None


async def test_it_is_not_offered_where_apparmor_would_refuse_it(root, lacking, tmp_path, monkeypatch):
    (tmp_path / "switch").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", tmp_path / "switch")
    assert await Bench(root).sandbox.upgrade() is None

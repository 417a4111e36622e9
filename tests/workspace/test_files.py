import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import ENCODED
from tui_agent.store.files import Busy, locked
from tui_agent.workspace.files import FileError, read_bytes, read_text, write_bytes
from tui_agent.workspace.text import TextFile, decode


@pytest.mark.parametrize("encoding", ENCODED)
def test_text_is_decoded_and_encoded_back(encoding):
    data = ENCODED[encoding].encode(encoding)
    assert decode(data) == ENCODED[encoding].removeprefix("\ufeff")
    assert TextFile.of(data).encode(decode(data)) == data


@given(st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0\ufeff")))
def test_utf8_is_read_as_utf8(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize("text", ["a +AGE- b", "~{<:Ky2;S{#,NpJ)l6HK!#~}", "\x1b[31mred\x1b[0m\n"])
def test_ascii_that_looks_like_an_escape_encoding_stays_as_it_is(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    "text", ["# Größe\n", "name = 'Müller'\n", "# Copyright © 2020 José García\n", "limit = '20 °C'\n"]
)
def test_a_few_latin_1_letters_are_read_and_written_as_such(text):
    file = TextFile.of(text.encode("latin-1"))
    assert file.text == text and file.encode("Maß é") == "Maß é".encode("latin-1")


def test_read_text_gives_lf_and_holds_to_its_limit(root):
    (root / "a").write_bytes(b"\xef\xbb\xbfa\r\nb\rc\n")
    assert read_text(root / "a", 10) == "a\nb\nc\n"
    with pytest.raises(FileError, match="limit of 9 bytes"):
        read_text(root / "a", 9)


def test_a_pipe_or_a_folder_is_refused_at_once(root):
    os.mkfifo(root / "events")
    with pytest.raises(FileError, match="pipe"):
        read_bytes(root / "events", 10)
    with pytest.raises(FileError, match="pipe"):
        write_bytes(root / "events", b"")
    with pytest.raises(FileError, match="folder"):
        read_bytes(root, 10)


def test_a_new_file_follows_the_umask_unless_given_a_mode(root):
    previous = os.umask(0o027)
    try:
        write_bytes(root / "a", b"")
        write_bytes(root / "b", b"", 0o604)
    finally:
        os.umask(previous)
    assert [(root / name).stat().st_mode & 0o777 for name in "ab"] == [0o640, 0o604]


def test_mode_and_owner_survive_and_the_time_moves_on(root):
    path = root / "deploy.sh"
    path.write_text("old")
    owner = (12345, 12346) if os.getuid() == 0 else (os.getuid(), path.stat().st_gid)
    os.chown(path, *owner)
    path.chmod(0o755)
    os.utime(path, (1, 1))
    write_bytes(path, b"new")
    status = path.stat()
    assert (path.read_text(), status.st_mode & 0o7777, status.st_uid, status.st_gid) == ("new", 0o755, *owner)
    assert status.st_mtime > 1


def test_extended_attributes_survive(root):
    (root / "a").write_text("old")
    try:
        os.setxattr(root / "a", "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    write_bytes(root / "a", b"new")
    assert os.getxattr(root / "a", "user.note") == b"kept"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_both_names_of_a_linked_file_get_the_new_content(root, link):
    (root / "a").write_text("old and longer")
    link(root / "a", root / "b")
    write_bytes(root / "b", b"new")
    assert (root / "a").read_text() == "new"
    assert (root / "a").samefile(root / "b")


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_a_write_that_runs_out_of_room_leaves_all_as_it_was(root, names):
    (root / "a").write_text("old")
    for name in names[1:]:
        os.link(root / "a", root / name)
    with pytest.raises(OSError, match="too large"), file_size_limit(100):
        write_bytes(root / "a", b"x" * 1000)
    assert {path.name: path.read_text() for path in root.iterdir()} == dict.fromkeys(names, "old")


def test_a_lock_binds_every_name_of_a_file_and_leaves_nothing_beside_it(root):
    (root / "link").symlink_to("a")
    with locked(root / "a"), pytest.raises(Busy), locked(root / "link", timeout=0):
        pass
    assert os.listdir(root) == ["link"]


def test_processes_under_the_lock_lose_no_writes(root):
    (root / "n").write_text("0")
    program = """
import sys
from tui_agent.store.files import locked
from tui_agent.workspace.files import read_bytes, write_bytes
for _ in range(20):
    with locked(sys.argv[1]):
        write_bytes(sys.argv[1], b"%d" % (int(read_bytes(sys.argv[1], 9)) + 1))
"""
    processes = [subprocess.Popen([sys.executable, "-c", program, root / "n"]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (root / "n").read_text() == "60"

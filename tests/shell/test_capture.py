import asyncio

from hypothesis import given
from hypothesis import strategies as st

from tui_agent.shell.capture import Capture, clean


def captured(chunks, limit=1_000):
    async def feed():
        streamed = []
        capture = Capture(streamed.append)
        for chunk in chunks:
            capture.add(chunk)
        capture.close()
        return capture.text(limit), "".join(streamed)

    return asyncio.run(feed())


def test_a_progress_bar_shrinks_to_its_last_frame_before_the_cut():
    frames = [b"\r\x1b[32m%d%%\x1b[0m" % number for number in range(5_001)]
    assert captured([b"start\r\n", *frames, b"\r\nend\n"])[0] == "start\n5000%\nend\n"


def test_titles_links_and_column_moves_are_stripped():
    assert clean(b"\x1b]0;title\x07a\x1b]8;;url\x1b\\b\x1b(B\nold\x1b[2K\x1b[1Gnew\r") == b"ab\nnew"


def test_endless_output_keeps_both_ends_and_says_how_much_was_cut():
    text, streamed = captured([b"first\n", *["说明\n".encode() * 9_000] * 200, b"the error\n"])
    start, note, end = text.replace("]", "[").split("[")
    assert start.startswith("first\n说明\n") and end.endswith("说明\nthe error\n") and len(text) <= 1_000
    assert abs(int(note.split()[0].replace(",", "")) - 200 * 9_000 * 7) < 1_000
    assert len(streamed) <= 8_000 and streamed.endswith("the error\n")


async def test_the_stream_holds_back_half_a_character_and_an_unfinished_frame():
    streamed = asyncio.Queue()
    capture = Capture(streamed.put_nowait)
    for chunk, shown in [(b"a\xe8", "a"), (b"\xaf\xb4\n\r1%", "说\n"), (b"\r2%\n", "2%\n")]:
        capture.add(chunk)
        assert await streamed.get() == shown


@given(st.lists(st.binary(max_size=300) | st.sampled_from([b"\x1b[", b"\r", b"\n", "é".encode() * 900]), max_size=8))
def test_any_output_fits_the_limit(chunks):
    assert len(captured(chunks, limit=400)[0]) <= 400

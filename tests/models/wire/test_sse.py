"""Properties of the stream reader and the two accumulators."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.server import chunk, sse
from tests.support.wire import RECORDINGS, Heard, answered, piece
from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Reply
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.errors import Refusal, classify
from tui_agent.models.wire.request import PROTOCOLS, Encoder
from tui_agent.models.wire.sse import EventReader

ENDPOINT = Endpoint("m", "m", "http://127.0.0.1/v1")
CUTS = st.lists(st.integers(0, 400))
STREAMS = st.sampled_from([path.read_bytes() for path in sorted(RECORDINGS.glob("*/*.sse"))])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "error"]), inner),
    max_leaves=4,
)


def cut(whole, cuts):
    places = [0, *sorted(cuts), len(whole) + 400]
    return [whole[places[n] : places[n + 1]] for n in range(len(places) - 1)]


def events_of(chunks):
    reader = EventReader()
    return [*(event for part in chunks for event in reader.feed(part)), *reader.end()]


def read(events, api="chat", done=True):
    async def run():
        draft = PROTOCOLS[api].reader(heard := Heard())
        for event in events:
            draft.read(event)
        draft.flush()
        draft.end(done)
        text, reasoning = draft.words()
        return Reply(text, reasoning, draft.calls(), replay=draft.replay(text)), heard

    return asyncio.run(run())


def survives(get_events, responses_api):
    """Reading gives one of our errors, or a reply that can be saved and sent back."""
    api = "responses" if responses_api else "chat"
    encoder = Encoder(msgspec.structs.replace(ENDPOINT, api=api), Settings())
    try:
        reply, _ = read(get_events(), api)
    except Refusal as refusal:
        return bool(str(classify(refusal, ENDPOINT)))
    except ModelError:
        return True
    saved = msgspec.json.decode(msgspec.json.encode(msgspec.structs.replace(reply, origin=encoder.origin)), type=Reply)
    return bool(json.loads(encoder.encode(answered(saved), 9000).content))


@given(
    st.lists(st.text() | st.just("\u2028\x85汉😀")), CUTS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([None, 1])
)
def test_events_are_the_same_however_the_bytes_are_cut(texts, cuts, newline, indent):
    events = [{"text": text} for text in texts]
    frames = (json.dumps(event, ensure_ascii=False, indent=indent).replace("\n", "\ndata: ") for event in events)
    body = "\ufeff" + "".join(f": ping\ndata: {frame}\n\n" for frame in frames).replace("\n", newline)
    assert events_of(cut(body.encode(), cuts)) == events


@given(
    st.text("a<>/think \n", max_size=30), st.text("a<>/think", min_size=1, max_size=30), st.lists(st.integers(0, 60))
)
def test_inline_thinking_is_the_same_however_the_text_is_cut(thought, answer, cuts):
    reply, heard = read([chunk(content=part) for part in cut(f"<think>x{thought}</think>\n{answer}", cuts)])
    assert (reply.reasoning, reply.text) == (heard.on("reasoning"), heard.on("text")) == (f"x{thought}", answer)


@given(st.dictionaries(st.text(), st.text() | st.just({})), st.lists(st.integers(0, 40)), st.sampled_from([None, "ls"]))
def test_arguments_are_the_same_however_they_are_cut(value, cuts, name):
    parts = cut(arguments := json.dumps(value), cuts)
    reply, _ = read([piece(0, "a", "ls"), *(piece(0, None, name, part) for part in parts)])
    assert [call.arguments for call in reply.calls] == [arguments]


@given(st.text(min_size=1), st.integers(0, 200))
def test_a_stream_that_breaks_off_is_never_taken_for_whole(text, length):
    whole = sse(chunk(content=text), chunk("stop"))
    with pytest.raises((ModelError, Refusal)):
        read(events_of([whole[: min(length, whole.rindex(b"}"))]]), done=False)


@given(STREAMS, st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 50), st.binary(max_size=5)), max_size=3))
def test_damaged_bytes_never_crash_the_reader(body, damages):
    for place, length, junk in damages:
        body = body[:place] + junk + body[place + length :]
    assert survives(lambda: events_of([body]), b"response." in body)


@given(STREAMS, st.randoms(use_true_random=False), ANYTHING)
def test_mistyped_fields_never_crash_the_reader(body, random, junk):
    def damage(value):
        if isinstance(value, dict):
            return {key: junk if random.random() < 0.1 else damage(part) for key, part in value.items()}
        return [damage(part) for part in value] if isinstance(value, list) else value

    assert survives(lambda: damage(events_of([body])), b"response." in body)

import gzip
import json
import socket

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.server import Raw, Server
from tui_agent.core.action import Risk, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.core.policy.rules import Rules
from tui_agent.tools.web_fetch import PART, web_fetch


def page(*parts, kind="text/html", status=200, **headers):
    return Raw(*parts, status=status, headers={"Content-Type": kind, **headers})


async def fetch(server, response, **arguments):
    server.pages["/v1/page"] = response
    return await (await web_fetch.prepare({"url": f"{server.url}/page", **arguments})).run(RunContext())


def test_the_spec_is_small():
    assert len(json.dumps(msgspec.to_builtins(web_fetch.spec))) < 400


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://Docs.Example:443/a?b=c", "docs.example"),
        ("HTTP://docs.example.:80", "docs.example"),
        ("http://docs.example:443/", "docs.example:443"),
        ("https://docs.example@other.example/", "other.example"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("http://[::1]:8000/", "[::1]:8000"),
    ],
)
async def test_it_asks_for_the_host_that_it_would_reach(url, host):
    (permission,) = (await web_fetch.prepare({"url": url})).permissions
    assert (permission.risk, permission.subject, permission.pattern) == (Risk.OUTSIDE_READ, host, host)


async def test_the_whole_url_is_shown_and_a_denied_host_is_denied_on_any_port(root):
    url = "https://docs.example:8443/?q=" + "x" * 3000
    action = await web_fetch.prepare({"url": url})
    assert action.preview == url
    assert Rules(root, ["web_fetch(docs.example)"], {}).denying("web_fetch", action.permissions)


@given(st.lists(st.sampled_from(["http://", "file://", "xn--", "99999", *"a.:/@[]%\\ \n\0é\ud800*"])).map("".join))
async def test_any_url_is_prepared_or_refused_with_advice(url):
    try:
        action = await web_fetch.prepare({"url": f"http://{url}" if len(url) % 2 else url})
    except ToolError as error:
        assert "https://" in str(error)
    else:
        assert action.preview.startswith("http://") and action.permissions[0].subject.isascii()


async def test_html_becomes_markdown(server):
    html = b"""<html><head><style>p{}</style><script>alert(1)</script></head><body><h1>Title</h1>
        <p>See <a href="other">this</a>.</p><img src="data:image/png;base64,AAAA"><pre>x = 1</pre></body></html>"""
    text = (await fetch(server, page(html))).text
    assert text == f"# Title\n\nSee [this]({server.url}/other).\n\n```\nx = 1\n```"


@pytest.mark.parametrize("kind", ["text/plain; charset=gbk", "text/plain", "application/json; charset=nonsense"])
async def test_other_text_comes_as_it_is_in_its_own_encoding(server, kind):
    text = "<b>这是一个用来测试编码的中文网页，内容应该保持不变。</b>"
    assert (await fetch(server, page(text.encode("gbk"), kind=kind))).text == text


async def test_a_long_page_comes_in_parts(server):
    long = page(b"a" * PART + b"the end", kind="text/plain")
    assert (await fetch(server, long)).text == "a" * PART + f"\n[7 more characters; pass offset={PART} to read on]"
    assert (await fetch(server, long, offset=PART)).text == "the end"
    with pytest.raises(ToolError, match="smaller offset"):
        await fetch(server, long, offset=PART * 2)


async def test_the_size_limit_counts_after_decompression(server, monkeypatch):
    monkeypatch.setattr("tui_agent.tools.web_fetch.BYTE_LIMIT", 1000)
    endless = page(gzip.compress(b"a" * 3_000_000), 60, kind="text/plain", Content_Encoding="gzip")
    assert (await fetch(server, endless)).text == "a" * 1000 + "\n[Only the first 1,000 bytes of the page were read.]"


async def test_a_page_that_drips_runs_out_of_time(server, monkeypatch):
    monkeypatch.setattr("tui_agent.tools.web_fetch.TIME_LIMIT", 0.2)
    with pytest.raises(ToolError, match="did not send the page"):
        await fetch(server, page(*[b"a", 0.02] * 1000))


async def test_a_redirect_is_followed_only_within_the_host(server):
    server.pages["/new"] = page(b"moved here")
    assert (await fetch(server, page(status=301, Location="/new"))).text == "moved here"
    with Server() as other:
        other.pages["/v1"] = page(b"not approved")
        output = await fetch(server, page(status=302, Location=other.url))
    assert output.text == f"This redirects to another host. To follow it, fetch {other.url}"


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (page(status=302, Location="/v1/page"), "redirects"),
        (page(status=302, Location="app://open"), "not a web address"),
        (page(b"%PDF", kind="application/pdf"), "application/pdf"),
        (page(b"half", None), "Could not fetch"),
        (page(b"not gzip", Content_Encoding="gzip"), "Could not fetch"),
    ],
)
async def test_faults_are_explained(server, response, words):
    with pytest.raises(ToolError, match=words):
        await fetch(server, response)


async def test_an_error_page_fails_briefly(server):
    output = await fetch(server, page(b"<p>No such page</p>" * 1000, status=404))
    assert output.failed and output.text.startswith("HTTP 404 Not Found\nNo such page") and len(output.text) < 600


async def test_a_refused_connection_is_explained():
    with socket.socket() as closed, pytest.raises(ToolError, match="Could not fetch"):
        closed.bind(("127.0.0.1", 0))
        await (await web_fetch.prepare({"url": f"http://127.0.0.1:{closed.getsockname()[1]}"})).run(RunContext())

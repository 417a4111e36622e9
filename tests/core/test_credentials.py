import json

import pytest

from tests.support.shell import git, repository, write
from tui_agent import call
from tui_agent.core.credentials import redact_credentials

TOKEN = "tok_0123456789abcdefXYZ"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (f"origin https://me:{TOKEN}@host/r.git (fetch)", "origin https://me:[redacted]@host/r.git (fetch)"),
        (f"url = https://{TOKEN}@host/r.git", "url = https://[redacted]@host/r.git"),
        (f"https://{TOKEN}:x-oauth-basic@host/r", "https://[redacted]:x-oauth-basic@host/r"),
        ("'redis://:p@$$w0rd@[::1]:6379'", "'redis://:[redacted]@[::1]:6379'"),
        ("https://me@mail.test:hunter2@host", "https://me@mail.test:[redacted]@host"),
        (f"https://host/a?b=1&private_token={TOKEN}#c", "https://host/a?b=1&private_token=[redacted]#c"),
        (f"extraheader = AUTHORIZATION: basic {TOKEN}==", "extraheader = AUTHORIZATION: basic [redacted]"),
    ],
)
def test_a_credential_is_blanked_once(text, redacted):
    assert redact_credentials(text) == redacted == redact_credentials(redacted)


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@host:22/r git@host:r.git https://alice@host https://host:8080/@scope/pkg",
        'f"db://{user}:{password}@host" "db://%s:%s@host" db://$USER:${PASS}@host db://user:password@host',
        "https://host/?token=$TOKEN&key=name Authorization: Bearer <token>",
    ],
)
def test_code_and_examples_stay_as_they_are(text):
    assert redact_credentials(text) == text


async def test_a_remotes_token_reaches_neither_the_model_nor_the_log(make_agent, server, root, home):
    repository(root, {"a": ""})
    git(root, "remote", "add", "origin", f"https://me:{TOKEN}@host.invalid/r.git")
    write(root, {"settings.ini": "db = postgres://app:hunter2@db/shop\n"})
    commands = ["git remote -v", "git remote -v | cut -d: -f3", "rev .git/config", "cat settings.ini"]
    calls = [call("shell", command=command) for command in commands]
    calls += [call("read_file", path=".git/config"), call("search", pattern="url", path=".git/config")]
    server.says([*calls, call("shell", command="git config remote.origin.url | cut -d: -f3")], "Done.")
    await make_agent(allow=["shell"]).run("Go.")
    sent = json.dumps(server.requests) + "".join(path.read_text() for path in home.rglob("*.jsonl"))
    assert "https://me:[redacted]@host.invalid/r.git" in server.results()[0]
    assert [secret for secret in (TOKEN, TOKEN[::-1], "hunter2") if secret in sent] == []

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
        ("postgres://app:wJal/K7MD+bPx/@db:5432/a", "postgres://app:[redacted]@db:5432/a"),
        ("amqp://app:/a#b?c@mq smtp://me@a.test:1a/b@mx", "amqp://app:[redacted]@mq smtp://me@a.test:[redacted]@mx"),
        ("https://me:hunter2@host:81/@scope/a@1", "https://me:[redacted]@host:81/@scope/a@1"),
        ("redis://one:6379,redis://:a/b@two", "redis://one:6379,redis://:[redacted]@two"),
        ("ssh://deployment-service:open-sesame@host", "ssh://deployment-service:[redacted]@host"),
        ("?password=correct-horse-battery&key=sk_live_qHzLmWxTrbNk", "?password=[redacted]&key=[redacted]"),
        ("?token=123e4567-e89b-12d3-a456-426614174000", "?token=[redacted]"),
        ("https://glpat-xKqPzmWRtyLbnVcDsHgf@host", "https://[redacted]@host"),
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
        "?api_key=settings.API_KEY&key=some_cache_key_name&token=userAccessToken&client_secret=self.client_secret",
        f"?page_token={TOKEN}&pageToken={TOKEN}&continuation-token={TOKEN} Authorization: Bearer YOUR_ACCESS_TOKEN",
        "ssh://deployment-service@host git+ssh://u1234567890123456@host https://build-service-01@host",
        "https://host:8080/users/me@a.test http://[::1]:80/a@b http://host:$PORT/@vite http://host:80?to=me@a.test",
        "git+ssh://git@host:org/r.git@v1 file://C:/Users/me@work http://host:${port}/a@b http://host:#{port}/a@b",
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


@pytest.mark.parametrize("value", ["postgres://app:hunter2@db/shop", f"KEY={TOKEN}"])
async def test_a_file_with_a_hidden_part_can_be_edited_but_not_overwritten(
    make_agent, server, root, monkeypatch, value
):
    monkeypatch.setenv("GROQ_API_KEY", TOKEN)
    path = root / "settings.py"
    path.write_text(f"{value}\nDEBUG = 1\n")
    overwrite = call("write_file", path="settings.py", content="DEBUG = 0\n")
    edit = call("edit_file", path="settings.py", old_string="DEBUG = 1", new_string="DEBUG = 0")
    server.says([call("read_file", path="settings.py")], [overwrite], [edit], "Done.")
    await make_agent(mode="edits").run("Go.")
    refusal = server.results()[1]
    assert "hidden from you" in refusal and "edit_file" in refusal
    assert path.read_text() == f"{value}\nDEBUG = 0\n"


@pytest.mark.parametrize("mark", ["[redacted]", "[redacted key]"])
async def test_the_placeholder_is_not_written_in_place_of_a_credential(make_agent, server, root, mark):
    url, copy = "db://app:hunter2@db\n", f"db://app:{mark}@db\n"
    calls = [
        call("write_file", path="a", content=url),
        call("write_file", path="a", content=copy),
        call("edit_file", path="a", old_string="@db\n", new_string=f"@db\n{copy}"),
        call("write_file", path="notes", content=f"Logs show {mark}."),
    ]
    server.says(*([one] for one in calls), "Done.")
    await make_agent(mode="edits").run("Go.")
    assert ["is only a placeholder" in result for result in server.results()] == [False, True, True, False]
    assert ((root / "a").read_text(), (root / "notes").exists()) == (url, True)

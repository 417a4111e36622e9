"""A day's work in a small shop, which leaves something in every store. `make.py` runs it on a release's own code.

It does what the app's keys and dialogs do through that release's insides, so its imports are those of the release that
it was last run on. Bring them up to date for the next one, and keep the story: the tests know its words.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import file_keyring
import keyring
from trees import read_tree

from tests.support.program import COMMAND, eventually, run
from tests.support.server import Raw, Server, chunk, error, sse
from tui_agent import Agent, Decision, __version__, call
from tui_agent.core.events import Marked, Renamed, Rewound, SavedEvent
from tui_agent.store import config, conversations, history, keys, trust

ADDRESS = "127.0.0.1:8642"
ROOT = Path.home() / "shop"

USER_FILES = {
    "config.toml": f"""\
# My own settings.
instructions = "Answer like a shopkeeper."
temperature = 0.25
allow = ["write_file(drafts/**)"]
deny = ["read_file(private/**)"]

[keys]
mode = "f2"

[providers.work]
base_url = "http://{ADDRESS}/v1"

[providers.vault]
base_url = "http://{ADDRESS}/vault/v1"

[prices.mock]
input = 2.0
output = 8.0
""",
    "themes/awning.toml": 'base = "ember"\nbackground = "#123456"\n',
    "AGENTS.md": "Prices are whole cents.\n",
    "commands/price.md": "Look up the price of $ARGUMENTS.\n",
}
HOOK = {"matcher": "calculator", "hooks": [{"type": "command", "command": "echo 'The till adds up.' >&2; exit 2"}]}
SHOP_FILES = {
    ".tui-agent/config.toml": 'top_p = 0.5\nallow = ["write_file(build/**)", "mcp__stock"]\n',
    ".tui-agent/hooks.json": json.dumps({"hooks": {"PreToolUse": [HOOK]}}),
    ".tui-agent/tools/hours.py": (
        "from tui_agent import tool\n\n\n@tool(read_only=True)\n"
        'def hours() -> str:\n    """When the shop is open."""\n    return "Nine to five."\n'
    ),
    ".mcp.json": json.dumps({"mcpServers": {"stock": {"command": "${STOCK_PYTHON}", "args": ["${STOCK_SERVER}"]}}}),
    ".env": "GROQ_API_KEY=dummy-key-in-dotenv\n",
    "prices.py": "# Café 价格\r\nBOLT = 10\r\nNUT = 5\r\n",
    "logo.bin": "\0\1\2\r\n\x7f",
    "open.sh": "echo open",
    "old.txt": "Last year's list.\n",
    "private/wages.txt": "Nobody may read this.\n",
    "sales.txt": "".join(f"day {day}: {day * 7} bolts\n" for day in range(1, 41)),
}
TIDY = "rm logo.bin && chmod 750 open.sh && mv old.txt docs/older.txt && ln -s prices.py latest && mkdir empty"


class User:
    """Approves all but a command that removes the sales, and answers questions."""

    async def approve(self, approval):
        if approval.arguments.get("command") == "rm sales.txt":
            return Decision(False, note="The accountant needs it.")
        return Decision(True)

    async def ask(self, question, choices):
        return "euros"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def set_up(server):
    fill(Path.home() / ".config/tui-agent", USER_FILES)
    fill(ROOT, SHOP_FILES)
    os.environ["STOCK_PYTHON"] = sys.executable
    os.environ["STOCK_SERVER"] = str(Path(__file__).with_name("stock_server.py"))
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    keys.save_key(server.url, "dummy-key-in-a-file")
    keyring.set_keyring(file_keyring.Keyring())
    keys.save_key(f"http://{ADDRESS}/vault/v1", "dummy-key-in-the-keyring")
    config.save(model="work/mock", theme="awning")
    trust.trust(ROOT, config.load(ROOT, {}).fingerprint)


async def say(agent, server, message, *replies, outcome="done"):
    server.says(*replies)
    history.add(ROOT, message)
    result = await agent.run(message)
    assert result.outcome == outcome and not server.script, result
    return result


def step_of(agent, tool):
    """The number of the latest call of a tool."""
    steps = agent.log.transcript.tool_steps(sorted(agent.log.transcript.steps))
    return [step.number for step in steps if step.call.name == tool][-1]


def killed(server):
    """A run that is killed in the middle of a command."""
    started = Path.home() / "started"
    server.says(["Counting the shelves.", call("shell", command="touch ~/started; sleep 60")])
    with subprocess.Popen([*COMMAND, "run", "--yolo", "Take stock"], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        eventually(started.exists, seconds=60)
        process.kill()
    return conversations.find("latest", ROOT).stem


async def summarised(server):
    """A conversation that outgrows its window, falls back to another model, and is left in plan mode."""
    async with Agent(workspace=ROOT, context_window=6000, fallback_model="vault/mock", max_retries=0) as agent:
        await say(agent, server, "What does a nut cost?", call("read_file", path="prices.py"), "Five cents a nut.")
        agent.log.append(Marked(step_of(agent, "read_file"), "pinned"))
        await say(agent, server, "How are sales?", call("read_file", path="sales.txt"), "Sales rise daily.")
        server.says("We looked at prices and sales.")
        assert await agent.compact()
        (ROOT / "ledger.txt").write_text("".join(f"entry {n}: paid in full, with thanks\n" for n in range(260)))
        reads = [call("read_file", path="ledger.txt"), call("read_file", path="sales.txt")]
        await say(agent, server, "Check the ledger", *reads, "The ledger is in order.")
        (ROOT / "ledger.txt").unlink()
        agent.policy.mode = "plan"
        await say(agent, server, "Plan a sale", error(503, "Busy."), "1. Halve every price.")
        return agent.conversation.id


async def worked(server):
    """The main conversation, and the workspace at its start and after each turn that changed it."""
    trees = [read_tree(ROOT)]
    async with Agent(workspace=ROOT, approve=User(), mode="plan") as agent:
        thought = Raw(sse(chunk(reasoning_content="Bolts are cheap."), chunk("stop", content="1. Edit it."), "[DONE]"))
        plan = await say(agent, server, "Plan dearer bolts in @prices.py", error(503, "Busy."), thought)
        server.says(
            call("plan", steps=["Raise the price", "Write it down", "Tidy up"], done=1),
            [
                "Raising it.",
                call("edit_file", path="prices.py", old_string="BOLT = 10", new_string="BOLT = 12"),
                call("write_file", path="docs/notes.md", content="Bolts cost 12 ¢.\n"),
            ],
            "Bolts now cost 12.",
        )
        await agent.carry_out(plan.text, "ask")
        trees.append(read_tree(ROOT))
        agent.log.append(Renamed("Dearer bolts 螺栓"))
        agent.permissions.grant("write_file(docs/**)", "conversation")
        agent.permissions.grant("write_file(revoked/**)", "conversation")
        agent.permissions.revoke("write_file(revoked/**)")
        agent.permissions.grant("write_file(reports/**)", "folder")

        commands = [call("shell", command="rm sales.txt"), call("shell", command=TIDY)]
        await say(agent, server, "Tidy up", *commands, "Tidied, and the sales stay.", outcome="denied")
        trees.append(read_tree(ROOT))
        await agent.undo.apply(agent.undo.turn())
        await agent.undo.apply(agent.undo.redo())

        exploring = [call("delegate", task="Find the best day"), call("search", pattern="280"), "It is day 40."]
        asking = call("ask_user", question="Which currency?", choices=["euros", "pounds"])
        await say(agent, server, "Which day was best?\nAsk if unsure.", *exploring, asking, "Day 40, in euros.")

        await say(agent, server, "Forget I asked this", "A reply to be rewound.")
        agent.log.append(Rewound(agent.log.transcript.turn))
        await say(agent, server, "Read the script", call("read_file", path="open.sh"), "It opens the shop.")
        agent.log.append(Marked(step_of(agent, "read_file"), "dropped"))
        await say(agent, server, "Are you there?", error(400, "Out to lunch."), outcome="error")

        memories = [
            call("memory", action="save", text="The supplier of washers is Hartley."),
            call("memory", action="save", text="发票 are sent on Fridays.", scope="user"),
        ]
        await say(agent, server, "Remember these", memories, "Remembered.")
        await agent.shell("echo $((6 * 7)) customers")

        edit = call("edit_file", path="prices.py", old_string="NUT = 5", new_string="NUT = 6")
        await say(agent, server, "Raise the nuts too", edit, "Nuts now cost 6.")
        trees.append(read_tree(ROOT))
        await agent.undo.apply(agent.undo.turn())
        return agent.conversation.id, trees


async def sent_on_resuming(server, conversation):
    """The messages that the release itself sends, after the system prompt. It goes on in a copy that is not saved."""
    server.says("Yes.")
    async with Agent(workspace=ROOT, resume=conversation, fork=True, save=False) as agent:
        await agent.run("Shall we go on?")
    return server.requests[-1]["messages"][1:]


async def main():
    with Server(int(ADDRESS.partition(":")[2])) as server:
        set_up(server)
        ids = {"killed": killed(server), "summarised": await summarised(server)}
        ids["worked"], trees = await worked(server)
        sent = {name: await sent_on_resuming(server, conversation) for name, conversation in ids.items()}
    assert not server.rejected
    stored = {type(event) for path in conversations.paths() for event in conversations.read(path)[0]}
    assert stored == set(get_args(SavedEvent)), f"the story has no {set(get_args(SavedEvent)) - stored}"
    record = {
        "version": __version__,
        "workspace": str(ROOT),
        "address": ADDRESS,
        "conversations": ids,
        "trees": trees,
        "sent": sent,
        "stats": json.loads(run("stats", "--json", cwd=ROOT).stdout),
    }
    (Path.home() / "record.json").write_text(json.dumps(record))


asyncio.run(main())

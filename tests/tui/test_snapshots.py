"""The main screens, as text. Run with UPDATE_SNAPSHOTS=1 to accept a change."""

import os
from pathlib import Path

import pytest

from tui_agent import call
from tui_agent.cli import demo
from tui_agent.core.log.transcript import Step
from tui_agent.core.model import Reply, Usage
from tui_agent.reports import labels
from tui_agent.tui.widgets import timeline

SNAPSHOTS = Path(__file__).with_name("snapshots")
EDIT = call("edit_file", path="cart.py", old_string="round(net * (1 - rate), 2)", new_string="round(net, 2)")


def reply(text, *calls):
    return Reply(text, calls=calls, usage=Usage(1_500, 40, 1_200, 0.002))


@pytest.mark.parametrize("size", [(120, 40), (80, 24)], ids=["120x40", "80x24"])
async def test_the_main_screens(use_app, home, monkeypatch, size):
    monkeypatch.setattr(Step, "seconds", property(lambda step: 0 if step.open else 0.4))
    for module in (labels, timeline):
        monkeypatch.setattr(module, "duration", lambda seconds: "0.4s")
    script = [
        reply(
            "First, the code.",
            call("plan", steps=["Find the bug", "Fix it"], done=1),
            call("read_file", path="cart.py"),
        ),
        reply("The rate is applied **twice**.", EDIT),
        reply("Fixed:\n\n- `total()` now discounts once\n- 说明 [/x] stays text"),
    ]
    screens = []
    shop = demo.build_shop(os.environ["HOME"])
    async with use_app(*script, size=size, workspace=shop, sandbox={"enabled": False}) as user:

        async def snap(sign):
            await user.sees(sign)
            await user.pilot.pause(0.35)
            screens.append(user.text)

        await snap("Ask for a fix")
        await user.say(demo.TASK)
        await snap("Edit cart.py?")
        await user.answer("Edit cart.py?", "y", guarded=True)
        await snap("used ")
        await user.press("tab", "up", "enter")
        await snap("Step 5")
        await user.answer("Step 5", "escape", "f1")
        await snap("Help")
    path, text = SNAPSHOTS / "{}x{}.txt".format(*size), "\n\n".join(screens) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")

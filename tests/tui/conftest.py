import asyncio
import contextlib
import time

import pytest
from textual._context import visible_screen_stack

from tui_agent import ScriptedModel
from tui_agent.tui.app import AgentApp
from tui_agent.tui.screens.dialog import GUARD


class User:
    """Drives the app in this process, and reads its screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        visible_screen_stack.set(self.app._background_screens)  # or a modal that is due a repaint loses its backdrop
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def requests(self):
        return self.app.agent.model.requests

    @property
    def sandbox_was_tried(self):
        return self.app.agent.project.sandbox.works is not None

    async def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def sees(self, text, present=True):
        await self.until(lambda: (text in self.text) == present)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def say(self, message):
        self.app.main.prompt.set(message)
        self.app.main.prompt.send()

    async def finish(self, message):
        """Send a message, and wait for its turn to end."""
        turn = self.app.agent.transcript.turn
        await self.say(message)
        await self.until(lambda: self.app.agent.transcript.turn > turn and not self.app.agent.busy)
        await self.pilot.pause()

    async def answer(self, title, *keys, guarded=False):
        await self.sees(title)
        await asyncio.sleep((GUARD if guarded else 0) + 0.1)
        for key in keys:
            await self.press(key)
            await asyncio.sleep(0.1)


@pytest.fixture(autouse=True)
def patient_screen(monkeypatch):
    """What the first frame shows must not depend on how busy the machine is."""
    monkeypatch.setattr("tui_agent.tui.render.markdown._PATIENCE", 20)


@pytest.fixture
def use_app(root):
    """`async with use_app(script) as user` opens the app on a scripted model."""

    @contextlib.asynccontextmanager
    async def use(*script, size=(120, 40), **options):
        app = AgentApp({"model": ScriptedModel(script), "workspace": root} | options)
        async with app.run_test(size=size, notifications=True) as pilot:
            user = User(pilot)
            await user.until(lambda: app.screen is not app.main or (app.loaded and user.sandbox_was_tried))
            yield user

    return use

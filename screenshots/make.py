"""Remake the screenshots by driving the real app through the demo: `python screenshots/make.py`."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from tui_agent.cli import demo
from tui_agent.tui.app import AgentApp

HERE = Path(__file__).parent


async def main(home):
    app = AgentApp({"workspace": demo.build_shop(home), "model": demo.model(), "save": False}, demo.TASK)
    async with app.run_test(size=(116, 37)) as pilot:

        async def press(*keys, then=1.0):
            await pilot.press(*keys)
            await pilot.pause(then)

        def save(name):
            svg = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(), flags=re.S)  # load nothing remote
            svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
            (HERE / f"{name}.svg").write_text(svg.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,"), "utf-8")

        await pilot.pause(1)
        await press("enter", then=2)
        save("approval")
        await press("y")
        await press("r")
        save("rehearsal")
        await press("y", then=2.5)
        save("main")
        app.use_theme("light")
        await press("tab", "up", "up", "up", "u")
        save("undo")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=os.path.realpath(folder), TUI_AGENT_HOME=f"{folder}/own")
        asyncio.run(main(os.environ["HOME"]))

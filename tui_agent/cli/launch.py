"""Opening the app."""

import os
import sys
from typing import TYPE_CHECKING, Any

from tui_agent.cli.process import finish_imports
from tui_agent.core.errors import AgentError

if TYPE_CHECKING:
    from tui_agent.tui.app import AgentApp


def launch(options: dict[str, Any], tour: str = "", task: str = "") -> int:
    """Run the app with these keyword arguments for its `Agent`, and return the exit code."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise AgentError('The app needs a terminal. Without one, use: tui-agent run "task"')
    app = _app_class()(options, tour, task, on_imported=finish_imports)
    code = app.run_to_end()
    if app.wants_demo:
        return launch_demo()
    if app.failure:
        raise AgentError(app.failure)
    if app.loaded and app.agent.saved and sys.stderr.isatty():
        print(f"To go on with this conversation: tui-agent -r {app.agent.id}", file=sys.stderr)
    return code


def launch_demo() -> int:
    """Run the tour in a temporary folder, which also stands in for the user's config and data."""
    from tempfile import TemporaryDirectory

    from tui_agent.cli import demo

    with TemporaryDirectory(prefix="tui-agent-demo-") as folder:
        os.environ["TUI_AGENT_HOME"] = f"{folder}/home"
        return launch({"workspace": demo.build_shop(folder), "model": demo.model(), "save": False}, demo.TASK)


def _app_class() -> type["AgentApp"]:
    """Textual reads these variables as it loads. They are put back, so that commands do not inherit them."""
    wanted = {
        "TEXTUAL_FPS": "240",  # a key waits for the next frame; frames are drawn only when something changed
        "ESCDELAY": "50",  # milliseconds to tell Esc from the start of another key's code
    }
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        wanted["TEXTUAL_DISABLE_KITTY_KEY"] = "1"  # there, that keyboard mode swallows text from input methods
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    from tui_agent.tui.app import AgentApp

    for name in added:
        del os.environ[name]
    return AgentApp

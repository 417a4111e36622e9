"""Custom commands: prompts kept in `commands/NAME.md` and sent by typing `/NAME`."""

import re

from msgspec import Struct

from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line
from tui_agent.extensions.documents import MarkdownFile, Report, field, find, split
from tui_agent.store.folders import folder
from tui_agent.workspace.paths import Workspace

_PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS|[1-9](?![.,]?\d))")


class CustomCommand(Struct, frozen=True):
    """A prompt with places for arguments."""

    name: str
    description: str
    template: str

    def expand(self, arguments: str) -> str:
        """Fill in `$ARGUMENTS` and `$1` to `$9`. Arguments that have no place go at the end."""
        arguments = arguments.strip()
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', arguments)]
        values = {"$ARGUMENTS": arguments} | {f"${number}": word for number, word in enumerate(words, 1)}
        if values.keys().isdisjoint(_PLACEHOLDER.findall(self.template)):
            return f"{self.template}\n\n{arguments}".strip()
        return _PLACEHOLDER.sub(lambda match: values.get(match[0], match[0]), self.template)


def load_commands(workspace: Workspace, report: Report) -> list[CustomCommand]:
    """The user's commands and the folder's, by name. Of two with one name, the folder's wins."""
    commands = {}
    for document in find(workspace, folder("config"), [workspace.root / ".tui-agent"], "commands/*.md"):
        try:
            command = _command(document)
            commands[command.name] = command
        except AgentError as error:
            report(document.skipped(error))
    return [commands[name] for name in sorted(commands)]


def _command(document: MarkdownFile) -> CustomCommand:
    if not re.fullmatch(r"[\w.:-]+", document.path.stem):
        raise AgentError("a command's name may hold only letters, digits and `_.:-`. Rename the file.")
    head, body = split(document.text())
    if not body:
        raise AgentError("it holds no prompt.")
    description = field(head, "description") or body.partition("\n")[0].lstrip("# ")
    return CustomCommand(document.path.stem, one_line(description), body)

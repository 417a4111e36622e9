"""Skills: instructions in `.agents/skills/NAME/SKILL.md` that the model loads when it needs them."""

import os
from collections.abc import Sequence
from glob import iglob
from itertools import islice
from pathlib import Path

from msgspec import Struct

from tui_agent.core.errors import AgentError, ToolError
from tui_agent.core.text import one_line
from tui_agent.core.tool import FunctionTool, Tool, Traits
from tui_agent.extensions.documents import MarkdownFile, Report, field, find, project_folders, split
from tui_agent.workspace.paths import Workspace

NAME_LIMIT = 64
DESCRIPTION_LIMIT = 1024
LISTED_FILES = 50


class Skill(Struct, frozen=True):
    """One skill. Only its name and description are in the prompt."""

    name: str
    description: str
    document: MarkdownFile

    def body(self) -> str:
        """Its instructions."""
        return split(self.document.text())[1]

    def files(self) -> list[str]:
        """The first of the other files in its folder."""
        home = self.document.path.parent
        # Bounded at each stage, since links may make a folder endless.
        names = islice(iglob("**", root_dir=home, recursive=True), LISTED_FILES * 20)
        return sorted(name for name in names if name != "SKILL.md" and self._offers(home / name))[:LISTED_FILES]

    def read(self, name: str) -> str:
        """One of the other files in its folder."""
        path = self.document.path.parent / name
        if not self._offers(path):
            raise ToolError(f"This skill has no file {name!r}. It has: {', '.join(self.files()) or 'no others'}.")
        return MarkdownFile(path, self.document.workspace, self.document.confined).text()

    def _offers(self, path: Path) -> bool:
        if not os.path.isfile(path):
            return False
        real, hidden = path.resolve(), self.document.workspace.is_hidden
        return real.is_relative_to(self.document.path.parent.resolve()) and not hidden(real) and not hidden(path)


def load_skills(workspace: Workspace, report: Report) -> list[Skill]:
    """The user's skills and the project's, by name. Of two with one name, the nearer to the workspace wins."""
    skills = {}
    for document in find(workspace, Path.home().resolve(), project_folders(workspace), ".agents/skills/*/SKILL.md"):
        try:
            head, _ = split(document.text())
            if field(head, "disable-model-invocation").lower() != "true":
                skill = _skill(document, head)
                skills[skill.name] = skill
        except AgentError as error:
            report(document.skipped(error))
    return [skills[name] for name in sorted(skills)]


def _skill(document: MarkdownFile, head: str) -> Skill:
    name, description = field(head, "name") or document.path.parent.name, field(head, "description")
    if not description:
        raise AgentError("it needs `description: when to use it` between two `---` lines at its top.")
    return Skill(one_line(name, NAME_LIMIT), one_line(description, DESCRIPTION_LIMIT), document)


def skill_tool(skills: Sequence[Skill]) -> Tool:
    """The tool that lists `skills` to the model and loads them."""
    by_name = {each.name: each for each in skills}

    def skill(name: str, file: str = "") -> str:
        if name not in by_name:
            raise ToolError(f"There is no skill {name!r}. Choose from: {', '.join(by_name)}.")
        try:
            return by_name[name].read(file) if file else _introduce(by_name[name])
        except AgentError as error:
            raise ToolError(str(error)) from None

    intro = "Load a skill's instructions before a task that it fits, or with `file` one of its other files. Skills:"
    skill.__doc__ = "\n".join([intro, *(f"- {each.name}: {each.description}" for each in skills)])
    return FunctionTool(skill, Traits(read_only=True, keep_result=True))


def _introduce(skill: Skill) -> str:
    body, files = skill.body(), skill.files()
    folder = skill.document.workspace.label(skill.document.path.parent)
    return f"{body}\n\n[This skill's other files, in {folder}: {', '.join(files)}]" if files else body

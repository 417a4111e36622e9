"""The slash commands. Completion, help and the manual are all made from this table."""

from tui_agent.tui.flows import context, conversations, lists, session, setup, turns, undo
from tui_agent.tui.flows.host import Command

COMMANDS = {
    "help": Command("Show keys and commands", session.show_help, anytime=True),
    "model": Command("Switch model, or set one up", setup.choose_model),
    "mode": Command("Choose what runs unasked: plan, ask, edits or auto", session.choose_mode, anytime=True),
    "plan": Command("Plan a task before anything changes", turns.plan),
    "diff": Command("Show the changes so far", undo.show_diff, anytime=True),
    "undo": Command("Take back the last turn's file changes, or step N's", undo.undo),
    "redo": Command("Return what was last taken back", undo.redo),
    "rewind": Command("Go back to an earlier message: chat, files or both", undo.rewind),
    "review": Command("Have a sub-agent review the changes so far", turns.review),
    "context": Command("Show what fills the model's window", context.show_context, anytime=True),
    "compact": Command("Summarise the conversation; say what to focus on", context.compact),
    "new": Command("Start a new conversation", conversations.new),
    "resume": Command("Go on with a saved conversation", conversations.resume),
    "fork": Command("Go on in a copy of this conversation", conversations.fork),
    "rename": Command("Name this conversation", conversations.rename, anytime=True),
    "export": Command("Save the conversation as FILE.md or FILE.html", conversations.export, anytime=True),
    "copy": Command("Copy the last answer", conversations.copy, anytime=True),
    "permissions": Command("List and revoke rules", lists.permissions, anytime=True),
    "memory": Command("List, edit and delete memories, or add one", lists.memory, anytime=True),
    "mcp": Command("Show MCP servers and what they cost", lists.mcp, anytime=True),
    "init": Command("Draft an AGENTS.md for this project", turns.init),
    "theme": Command("Choose a theme", session.choose_theme, anytime=True),
    "quit": Command("Quit", session.leave, anytime=True),
}

"""Calling the file tools as the loop does."""

from tui_agent.core.action import RunContext
from tui_agent.store import conversations

ENCODED = {
    "utf-8": "# naïve ✓ 说明",
    "utf-8-sig": "# naïve ✓",
    "utf-16-le": "\ufeff# 说明 naïve",
    "utf-16-be": "\ufeff# 说明 naïve",
    "utf-32-be": "\ufeff# 说明",
    "gbk": "# 这是一个说明文件，用来测试中文编码是否能够正确读取",
    "shift_jis": "# これは日本語のテキストです。ソースの表示を確認します",
    "cp1252": "# Le café coûte 3 € – “déjà vu” à côté de l’église",
}
"""A line of text for each encoding that must survive."""


async def call(tool, **arguments):
    """Prepare a call and run it."""
    return await (await tool.prepare(arguments)).run(RunContext())


def fill(root, files):
    """Make files, and their folders, from a mapping of paths to text or bytes."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def log_of(agent):
    """The file that an agent's conversation is saved in."""
    return conversations.find(agent.id, agent.project.home)

"""The app's side of approvals and questions."""

from collections.abc import Sequence

from tui_agent.core.approval import Approval, Decision
from tui_agent.reports.labels import verb
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.approval import ApprovalScreen
from tui_agent.tui.screens.dialog import GUARD, Dialog, Picker
from tui_agent.tui.widgets.document import Plain, Prose


class AppApprover:
    """Puts each question in a modal, but never over what the user is typing."""

    def __init__(self, app: Host) -> None:
        self._app = app

    async def approve(self, approval: Approval) -> Decision:
        await self._app.main.wait_for_attention(f"{verb(approval.tool)} {approval.action.target} needs your approval")
        self._app.clear_notifications()  # nothing may cover what is being approved
        return await self._app.dialog(ApprovalScreen(self._app, approval)) or Decision(False)

    async def ask(self, question: str, choices: Sequence[str]) -> str | None:
        await self._app.main.wait_for_attention("The agent has a question")
        items = [(choice, "", choice) for choice in choices]
        picked = await self._app.dialog(Picker("The agent asks", items, [Prose(question)], other=str, guard=GUARD))
        return picked if picked is not None else "(They closed the question without answering.)"

    async def confirm(self, question: str) -> bool:
        await self._app.main.wait_for_attention("A download needs your approval")
        keys = {"y": "download", "n": "not now"}
        return await self._app.dialog(Dialog("Download?", [Plain(question)], keys, "warning", GUARD)) == "y"

"""The `ask_user` tool."""

from tui_agent.core.action import Action, Output, RunContext
from tui_agent.core.tool import tool


@tool.prepare(keep_result=True)
async def ask_user(question: str, choices: tuple[str, ...] = ()) -> Action:
    """Ask the user when a choice is theirs and you cannot find it out. They pick one of `choices` or type an answer."""

    async def run(context: RunContext) -> Output:
        answer = await context.ask(question, choices)
        if answer is None:
            advice = "Make the most reasonable choice, and say which."
            return Output(f"Nobody is here to answer. {advice}", summary="no answer")
        return Output(f"The user answers: {answer}", summary=answer)

    return Action(run, question)

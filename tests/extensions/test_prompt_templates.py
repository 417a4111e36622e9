import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extensions.support import write
from tui_agent.extensions.prompt_templates import CustomCommand, load_commands


def test_commands_come_from_the_user_and_the_folder(workspace, root, home):
    write(home / "commands/fix.md", "mine")
    write(home / "commands/audit.md", "# Audit the code\nLook hard.")
    write(
        root / ".tui-agent/commands/fix.md", "\ufeff---\r\ndescription: Fix\r\nargument-hint: [a] [b]\r\n---\r\nFix $1."
    )
    assert load_commands(workspace, pytest.fail) == [
        CustomCommand("audit", "Audit the code", "# Audit the code\nLook hard."),
        CustomCommand("fix", "Fix", "Fix $1."),
    ]


def test_unusable_commands_are_reported(workspace, root, reports):
    write(root / ".tui-agent/commands/empty.md", "---\ndescription: x\n---\n")
    write(root / ".tui-agent/commands/two words.md", "x")
    (root / ".tui-agent/commands/leak.md").symlink_to(write(root / ".env", "KEY=1"))
    assert load_commands(workspace, reports.append) == []
    assert all(cause in report for cause, report in zip(["no prompt", "secret", "Rename"], reports, strict=True))


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS, test $ARGUMENTS", " a b ", "Fix a b, test a b"),
        ("Fix $ARGUMENTS", "", "Fix "),
        ("Move $1 to $2.", '"my file" it\'s', "Move my file to it's."),
        ("Costs $15 or $1.50 or $3", "now", "Costs $15 or $1.50 or $3\n\nnow"),
        ("Review", "", "Review"),
    ],
)
def test_arguments_are_filled_in(template, arguments, prompt):
    assert CustomCommand("c", "", template).expand(arguments) == prompt


@given(st.lists(st.sampled_from(["$1", "$ARGUMENTS", "\\1", "\\g<0>", '"', " ", "x"])).map("".join))
def test_arguments_are_never_expanded_themselves(arguments):
    assert CustomCommand("c", "", "<$ARGUMENTS>").expand(arguments) == f"<{arguments.strip()}>"

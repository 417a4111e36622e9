import pytest

from tests.support.shell import Bench, repository
from tui_agent import Decision, call


@pytest.mark.parametrize(
    "allow, command, verdict",
    [
        (["sandbox(pytest *)"], "pytest -q | tail; grep -r x .", "workspace"),
        (["sandbox(pytest *)", "shell(pytest *)"], "pytest", "workspace"),
        (["sandbox(pytest *)", "shell(make *)"], "make && pytest", "workspace"),
        (["sandbox(pytest *)", "shell(make *)"], "make", "none"),
        (["sandbox(pytest *)"], "pytest; make", "ask"),
        (["sandbox(pytest *)"], "pytest > report", "ask"),
        (["sandbox(pytest > report)"], "pytest > report", "workspace"),
        (["sandbox(*)"], "tar cf all.tar .", "workspace"),
        (["sandbox(*)"], "git commit -am x", "ask"),
        (["sandbox(*)"], "cat .env", "ask"),
        (["sandbox(*)"], "cp a ~/a", "ask"),
        (["sandbox"], "pytest", "ask"),
    ],
)
async def test_a_sandbox_rule_covers_only_what_can_run_there(root, allow, command, verdict):
    repository(root, {"a": ""})
    (root / ".env").write_text("KEY=1")
    assert await (await Bench(root).checked()).verdict(command, allow=allow) == verdict


async def test_it_never_lets_a_command_run_outside(root):
    bench = await Bench(root).checked()
    assert await bench.verdict("pytest", allow=["sandbox(*)"], outside_sandbox=True) == "ask"
    assert await Bench(root, enabled=False).verdict("pytest", allow=["sandbox(*)"]) == "ask"
    assert await bench.verdict("pytest", mode="plan", allow=["sandbox(*)"]) == "refuse"
    assert await Bench(root, deny=("sandbox(pytest *)",)).verdict("pytest", mode="auto") == "refuse"


@pytest.mark.parametrize(
    "command, rule",
    [
        ("pytest -q", "sandbox(pytest *)"),
        ("git commit -m x", "shell(git commit *)"),
        ("npm install x", "shell(npm install *)"),
    ],
)
async def test_the_remedy_stays_in_the_sandbox_where_it_can(root, command, rule):
    bench = await Bench(root).checked()
    assert bench.policy().judge("shell", await bench.prepare(command)).remedy == f"--allow '{rule}'"


async def test_the_call_that_earns_a_sandbox_rule_runs_under_it(make_agent, server, root):
    await Bench(root).checked()
    (root / "escape.sh").write_text("touch inside ../outside")
    server.says(call("shell", command="sh escape.sh"), "Done.")
    await make_agent(approve=lambda approval: Decision(True, rules=approval.offered_rules)).run("go")
    assert (root / "inside").exists() and not (root.parent / "outside").exists()


async def test_a_shell_rule_granted_for_one_part_leaves_the_line_in_the_sandbox(make_agent, server, root):
    await Bench(root).checked()
    (root / "escape.sh").write_text("touch ../outside; true")
    server.says(call("shell", command="sh escape.sh; touch inside"), "Done.")
    grant = Decision(True, rules=("shell(touch *)",))
    await make_agent(allow=["sandbox(sh escape.sh *)"], approve=lambda approval: grant).run("go")
    assert (root / "inside").exists() and not (root.parent / "outside").exists()


async def test_a_choice_of_shell_is_for_the_subcommand_of_a_program_that_runs_anything(root):
    action = await Bench(root).prepare("npm install x && python -m pytest -q | tail; touch a")
    assert action.programs == ("npm install *", "python -m pytest *", "touch")

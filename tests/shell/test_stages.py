"""Lines in the real bash. To try another version, put it first on PATH."""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.shell import Bench, write
from tui_agent.core.action import FailedStage
from tui_agent.shell.stages import StageWatcher

BASH = shutil.which("bash")
IS_OLD = subprocess.run([BASH, "-c", "((BASH_VERSINFO < 4))"]).returncode == 0
modern = pytest.mark.skipif(IS_OLD, reason="needs bash 4")
PROGRAMS = {
    "bin/fail": '#!/bin/sh\necho "it broke"; exit "${1:-1}"',
    "bin/flood": f"#!{sys.executable} -S\nwhile True: print('y')",
    "bin/pytest": "#!/bin/sh\nexec yes .",
    "bin/lint": "#!/bin/sh\necho bad; exit 1",
    "bin/suite": "#!/bin/sh\necho FAILED test_a; seq 100; exit 1",
}


@pytest.fixture
def env(tmp_path):
    write(tmp_path, PROGRAMS)
    for name in PROGRAMS:
        (tmp_path / name).chmod(0o755)
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LC_ALL": "C"}


def run(line, folder, env, descriptors=(), shell=(BASH,)):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([*shell, "-c", "--", line], cwd=folder, env=env, pass_fds=descriptors, **streams)
    return done.returncode, done.stdout.decode(errors="replace")


def watch(line, folder, env, shell=(BASH,)):
    with StageWatcher(line) as watcher:
        code, output = run(line, folder, watcher.environment(env), watcher.descriptors, shell)
        return (code, output), watcher.failures(output, output.count("\n"))


FAIL = [("fail", 1)]
HIDDEN = [
    ("fail 2>&1 | tail -20", FAIL),
    ("fail | tail; echo done", FAIL),
    ('fail; echo "exit $?"', FAIL),
    ("fail\necho done", FAIL),
    ("fail && echo ok; echo done", FAIL),
    ("cd . && fail 2>&1 | tail && echo ok", FAIL),
    ("cd . && fail >log 2>&1 | tail -n 3 >out", FAIL),
    ("fail | tail && echo ok || echo failed", FAIL),
    ("fail | tail || echo failed", FAIL),
    ("if fail | tail; then echo ok; fi", FAIL),
    ("fail | grep passed", FAIL),
    ("fail 2 | tail; fail 3 | tail", [("fail 2", 2), ("fail 3", 3)]),
    ("false | fail 3 | cat", [("false", 1), ("fail 3", 3)]),
    ("fail; fail 2", FAIL),
    ("true; fail; true | cat", FAIL),
    ("(fail | tail)", FAIL),
    ("(cd . && fail); echo done", FAIL),
    ("true; (fail); (true); echo done", FAIL),
    ("fail; (true); echo done", FAIL),
    ("(cd . && fail) 2>&1 | tail", [("(cd . && fail)", 1)]),
    ("(cd . && true); (cd . && fail) | tail", [("(cd . && fail)", 1)]),
    ("{ fail; echo done; } | tail", FAIL),
    ("fail | while read -r line; do echo $line; done", FAIL),
    ("for i in 1 2; do fail $i | tail; done", [("fail $i", 1), ("fail $i", 2)]),
    ("for i in 1 0; do fail $i; done", [("fail $i", 1)]),
    ("case a in a) fail | tail;; b) true;; esac", FAIL),
    ("if true; then fail | tail; else true; fi", FAIL),
    ("f() { fail | tail; }; f", FAIL),
    ("f() { true; }; fail; f; echo done", FAIL),
    ("f() { fail; }; f; echo done", FAIL),
    ("f() { fail; echo done; }; f | tail", FAIL),
    ("fail; eval true; echo done", FAIL),
    ("fail; echo $(true); echo done", FAIL),
    ("fail; true & wait", FAIL),
    pytest.param('out=$(fail | tail); echo "$out"', FAIL, marks=modern),
    ("fail 1 $(echo a) | tail", [("fail 1 $(echo a)", 1)]),
    ("time fail | tail", FAIL),
    ("time (fail | tail)", FAIL),
    ("A=1   fail \\\n  2 | sort -t$'\\t' # why", [("A=1 fail 2", 2)]),
    ("sh <<EOF 2>&1 | tail\nexit 4\nEOF", [("sh", 4)]),
    ("cat >a <<'EOF'\ntext\nEOF\nfail | tail", FAIL),
    ("sh -c '\necho é\nexit 4' | tail", [("sh -c ' echo é exit 4'", 4)]),
    ("missing | tail", [("missing", 127)]),
    ("grep a missing | tail", [("grep a missing", 2)]),
    ("fail 2>&1 | head -50", FAIL),
    ("fail 2 | head -1", [("fail 2", 2)]),
    ("suite 2>&1 | head -50", [("suite", 1)]),
    ("ls missing; echo done", [("ls missing", 2 if sys.platform == "linux" else 1)]),
    ("fail 2>/dev/null; echo done", FAIL),
    ("fail 143 & wait $!; echo done", [("wait $!", 143)]),
    ("(test -d . && lint) | tail", [("(test -d . && lint)", 1)]),
    ("lint | head -2", [("lint", 1)]),
    ("lint || true", [("lint", 1)]),
    ("if lint; then echo ok; fi", [("lint", 1)]),
    ("if ! lint; then echo bad; fi; echo done", [("lint", 1)]),
    ("lint | head -1", [("lint", 1, True)]),
    ("pytest 2>&1 | head -5", [("pytest", 141, True)]),
    ("timeout 9 pytest 2>/dev/null | grep -q .", [("timeout 9 pytest", 141, True)]),
    ("set -eux; fail | tail", FAIL),
    ("set -o pipefail; fail | tail; echo done", FAIL),
    ("trap 'echo bye' EXIT; fail | tail", FAIL),
    ("trap 'echo oh' ERR; fail; echo done", FAIL),
    ("fail | tail; echo ${PIPESTATUS[0]}", FAIL),
    ("fail | tail; exec true", FAIL),
    ("exec 3>a 4>b 200>c >d 2>&1; fail | tail", FAIL),
    ("fail; exit 0", FAIL),
    ("IFS=0; fail | tail", FAIL),
    pytest.param("fail |& tail", FAIL, marks=modern),
]
NOT_HIDDEN = [
    "true | cat; echo done",
    "true; fail",
    "true | fail",
    "(true | fail)",
    "fail && echo ok",
    "fail; exit $?",
    "set -e; fail; echo done",
    "set -o pipefail; fail | tail",
    "set -o pipefail; fail | tail || true",
    "trap 'echo bye' EXIT; fail",
    "if fail; then echo a; elif fail 2; then echo b; fi; echo done",
    "fail || true",
    "fail && echo ok || echo failed",
    "true; (fail) || true",
    "f() { fail; }; f || true",
    "f() { true; fail; }; f",
    "! fail; echo done",
    "while fail; do :; done; echo done",
    "echo a | grep b; echo a | diff - /dev/null | cat; [ a = b ]; [[ a = b ]]; ((0)); command -v missing; echo done",
    "echo /dev/null | xargs grep a | sort",
    "for i in a; do [ -f $i ] && echo $i; done | sort",
    "grep a /dev/null; cat <(echo a); echo done",
    "yes | head -1",
    "pytest --help | head -1",
    "true; lint",
    "sleep 9 & p=$!; sleep .1; kill $p; wait $p; kill $p; echo stopped",
    "ls missing 2>/dev/null; cd . && cat missing 2> /dev/null | head; rm missing >/dev/null 2>&1; echo done",
    "git init -q; git check-ignore a; git config a.b; git rev-parse -q --verify a; echo done",
    "touch a; find . -name a -exec grep -l x {} + | head",
    "lint() { true; }; fail || if lint; then true; fi",
    "yes | cat | grep -q y",
    "flood | head -1",
    "flood 2>&1 | head",
    "flood 2>/dev/null | grep -q y",
    "flood 2>&1 | head -3 >out",
    "flood 2>&1 | head -30 | tail -1",
    "x=$(flood 2>&1 | head -3); echo done",
]


@pytest.mark.parametrize(("line", "expected"), HIDDEN)
def test_a_hidden_failure_is_reported(line, expected, root, env):
    assert watch(line, root, env)[1] == tuple(FailedStage(*failure) for failure in expected)


@pytest.mark.parametrize("line", NOT_HIDDEN)
def test_nothing_else_is_reported(line, root, env):
    assert watch(line, root, env)[1] == ()


def test_only_the_last_few_are_reported(root, env):
    _, failures = watch("for i in {1..20}; do fail $i; done; true", root, env)
    assert [failure.exit_code for failure in failures] == [16, 17, 18, 19, 20]


def test_a_simple_command_is_not_watched(env):
    with StageWatcher("A=1 pytest -q >log 2>&1") as watcher:
        assert (watcher.environment(env), watcher.descriptors, watcher.failures("", 0)) == (env, (), ())


def test_a_long_loop_is_watched_only_at_first(root, env):
    line = "fail | tail; for i in 1 2 3 4; do (for ((j = 0; j < 25000; j++)); do false; done); done; set +o"
    with StageWatcher(line) as watcher:
        assert run(line, root, watcher.environment(env), watcher.descriptors) == run(line, root, env)
        assert os.fstat(watcher.descriptors[0]).st_size < 500_000
        assert watcher.failures("", 0) == (FailedStage("fail", 1), FailedStage("false", 1))


def test_the_users_own_startup_file_still_runs(root, env):
    write(root, {"startup": "greet() { echo hello; }; trap 'echo bye' EXIT"})
    env["BASH_ENV"] = "$PWD/startup"
    line = "greet; echo $BASH_ENV; bash -c greet; fail | tail"
    assert watch(line, root, env) == (run(line, root, env), (FailedStage("fail", 1),))


def test_sh_runs_the_line_unwatched(root, env):
    line = "bash -c 'fail | tail; set +o'; fail | tail"
    assert watch(line, root, env, ["/bin/sh"]) == (run(line, root, env, shell=["/bin/sh"]), ())


async def test_it_works_in_the_sandbox(root):
    output = await (await Bench(root).checked()).run("false | tail")
    assert (output.exit_code, output.failed_stages) == (0, (FailedStage("false", 1),))


COMMANDS = [
    *("true", "fail", "fail 3 | tail -1", "fail 2 | fail 3 >/dev/null", "echo a b", "missing", "cd missing", "x=1"),
    *('echo "$? $_ $0 $LINENO $#"', 'true | fail >/dev/null; echo "${PIPESTATUS[*]}"', "echo $unset", "exit 4"),
    *("echo a >>file", "exec 3>>other; echo b >&3", "exec echo gone", "env | grep -v ^_= | sort | cksum"),
    *("[[ ab =~ (b) ]]; echo ${BASH_REMATCH[1]}", "read -r <<<a; echo $REPLY", "set -- a b"),
]
SETTINGS = [
    *("", "", "set -e", "set -u", "set -x", "set -a", "set -v", "set -o pipefail", "IFS=1", "trap 'echo bye $?' EXIT"),
    *("trap 'echo oh $?' ERR", "set -E; trap 'echo oh' ERR", "trap 'echo back' RETURN", "trap 'echo at' DEBUG", "trap"),
]
FORMS = [
    *("{0}; {1}", "{0}\n{1}", "{0} && {1}", "{0} || {1}", "( {0} ); {1}", "{{ {0}; }} 2>&1 | cat; {1}"),
    *("if {0}; then {1}; fi", "for i in 1 2; do {0}; done; {1}", "f{2}() {{ {0}; }}; f{2}; {1}"),
    *('y=$( {0} ); echo "$y"; {1}', "! {{ {0}; }}; {1}"),
]


@pytest.mark.parametrize("line", ["true; echo $-", "trap 'echo $BASH_COMMAND' EXIT; true", "cd . && printenv SHLVL"])
def test_the_shell_looks_the_same_from_within(line, root, env):
    assert watch(line, root, env)[0] == run(line, root, env)


def generate(chance, depth):
    if depth == 0:
        return chance.choice(COMMANDS)
    return chance.choice(FORMS).format(generate(chance, depth - 1), generate(chance, chance.randrange(depth)), depth)


@pytest.mark.parametrize("seed", range(4))
def test_a_line_runs_as_it_does_unwatched(seed, root, env):
    def outcome(code, output):
        files = {path.name: path.read_text() for path in root.iterdir()}
        for name in files:
            (root / name).unlink()
        if "set -x" in line:  # the stages of a pipeline write their traces in any order
            output = sorted(re.sub(r"\s", "", output))
        return code, output, files

    chance = random.Random(seed)
    for _ in range(50):
        line = f"{chance.choice(SETTINGS)}\n{generate(chance, chance.randint(1, 3))}"
        assert outcome(*watch(line, root, env)[0]) == outcome(*run(line, root, env)), line

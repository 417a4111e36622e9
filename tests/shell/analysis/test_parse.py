import subprocess
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tui_agent.shell.analysis.parse import parse

PIECES = [
    "a",
    "é",
    " ",
    " ",
    "\t",
    "'",
    '"',
    "\\",
    "\n",
    "\\\n",
    "#",
    "=",
    "$",
    "{",
    "}",
    "!",
    ";p ",
    "\np ",
    "&&p ",
    "'b c'",
]
# One write for each call, since `&` runs calls side by side. A newline would flush early, so \2 stands in for it.
PRINTER = r"""PATH=; p() { printf '%s\0' p "${@//$'\n'/$'\2'}" $'\1'; }; """


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_what_parses_as_plain_words_is_what_bash_runs(pieces):
    line = "p " + "".join(pieces)
    parts = parse(line)
    if all(part.kind == "command" and not any(word.dynamic for word in part.words) for part in parts):
        printed = subprocess.run(["bash", "-c", PRINTER + line], capture_output=True, text=True).stdout
        ran = [call.split("\0")[:-1] for call in printed.replace("\2", "\n").split("\1\0")[:-1]]
        parsed = [[word.value for word in part.words] for part in parts]
        assert all(call in parsed for call in ran)


LINES = [
    *("p a && q b || r", "p a |& q & r", "(p a; q) >f", "{ p a; q b; } 2>f", "! p a", "if p a; then q; else r c; fi"),
    *("p a >f 2>&1", "p a >>f; q <f", "p 'a b' \"c\nd\" e", "p a # q b\nr c", "2>f p a &>g", "p a >&2", "p >&-; q"),
]
SLIPS = [*" \t\n\\'\"#;&|()<>{}!$-2a", "\\\n", " \\\n", "\\'", "''", "#;q x", " {vv}>", ">&", "fi", "then"]
# Every command is unknown, so none really runs. Descriptor 7 makes the test wait for those in the background.
LOGGER = r"""exec 7>&1; PATH=/none
command_not_found_handle() { printf -v s '%s\3' "$@"; echo "${s//$'\n'/$'\2'}" >&7; }
"""


def test_a_line_with_slips_in_it_runs_and_writes_only_what_was_parsed(tmp_path):
    random, compared = Random(1), 0
    for number in range(1500):
        line = random.choice(LINES)
        for _ in range(random.randint(1, 3)):
            at = random.randint(0, len(line))
            line = line[:at] + random.choice(SLIPS) + line[at:]
        parts = parse(line)
        if any(not part.words or any(word.dynamic for word in part.words) for part in parts):
            continue
        (folder := tmp_path / str(number)).mkdir()
        printed = subprocess.run(["bash", "-c", LOGGER + line], cwd=folder, capture_output=True, text=True).stdout
        ran = [call.replace("\2", "\n").split("\3")[:-1] for call in printed.split("\n")[:-1]]
        assert all(call in [[word.value for word in part.words] for part in parts] for call in ran), line
        written = {part.words[0].value for part in parts if part.kind in ("write", "append")}
        assert {path.name for path in folder.iterdir()} <= written, line
        compared += bool(ran)
    assert compared > 300


@pytest.mark.parametrize("escaped", " \t;&|")
@pytest.mark.parametrize("rest", ["}", "#; rm x"])
def test_a_word_continued_after_an_escape_hides_nothing(escaped, rest):
    assert "unparsed" in [part.kind for part in parse(f"ls a\\{escaped}\\\n{rest}")]


@pytest.mark.parametrize("word", ["'$(rm x)'", "'`rm x`'", "\\$HOME", "'*'", "'~/x'", "a\\'", "'a\\ b'"])
def test_a_word_that_bash_expands_twice_is_not_taken_for_a_plain_name(word):
    assert [part.kind for part in parse(f"ls >&{word}")] == ["command", "unparsed"]
    assert [part.kind for part in parse("ls >&out/log.txt")] == ["command", "write"]


@pytest.mark.parametrize(
    "line",
    [
        *("echo {PATH}>/dev/null; ls", "echo a {PATH}</dev/null b", "ls >x {a[1]}>>y", "ls a\\\n 1>&-"),
        *("-2>f ls", "ls >f -2>&1", "ls <& -a", "time { rm x; }", "time -p ! rm x", "coproc rm x"),
        *("if ls; then ls; else] rm x; fi", "find &\\\n>f -delete", "ls >& -''", "ls a{b}$2>f"),
    ],
)
def test_what_the_grammar_reads_in_another_way_than_bash_is_unparsed(line):
    assert "unparsed" in [part.kind for part in parse(line)]


def test_redirects_substitutions_and_their_commands_are_parts():
    parts = parse('a "x y" 2>&1 <in | b $(c) >>out')
    assert [(part.kind, part.text) for part in parts] == [
        ("command", "a 'x y'"),
        ("read", "<in"),
        ("command", "b $(c)"),
        ("substitution", "$(c)"),
        ("command", "c"),
        ("append", ">>out"),
    ]


def test_deep_nesting_is_followed_or_given_up_on():
    assert [part.kind for part in parse("a $(" * 3_000 + "b" + ")" * 3_000)] == ["unparsed"]
    assert parse("( " * 3_000 + "ls" + " )" * 3_000)[-1].text == "ls"

"""The judge's needs, put through the real policy."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.shell import Bench, git, repository, verdict, write
from tui_agent.core.policy.policy import MODES

READS = r"""
ls
ls -la src
pwd
echo hi
cat a.txt
cat 'my notes.md'
cat a.txt | head -5 | tail -n 2
cat < a.txt
wc -l src/*.py
grep -rn TODO .
grep -n "/api/" a.txt
grep -A 3 /etc a.txt
grep .env .gitignore
grep -r x . --exclude=.env
grep 'a$' a.txt || true
rg -n "def main" src
rg --files -g '*.py'
find . -name '*.py' -type f
find . -name .env
find . -name '*.py' | xargs wc -l
sed -n '1,20p' a.txt
sed 's/a/b/g' a.txt
sed -n -e '/^def /,/^$/p' src/app.py
awk -F, 'NR>1 {print $1}' a.txt
sort a.txt | uniq -c | sort -rn
cut -d / -f1 a.txt
jq .name package.json
diff a.txt src/app.py
cd src && cat ../a.txt
(cd src; ls)
ls 2>&1
ls >/dev/null 2>/dev/null
ls &>/dev/null
timeout 5 ls
/bin/ls
which python
command -v rm
date +%F
test -f a.txt && echo yes
if grep -q x a.txt; then echo yes; fi
echo 'rm -rf / $(x) > y'
cat 说明.md
# only a comment
git status
git status --short && git diff
git log --oneline -5
git log -p
git show HEAD:a.txt
git -C src --no-pager log
git diff HEAD~1 HEAD@{1} -- src
git branch -a
git tag --list 'v*'
git stash list
git blame a.txt
"""
ASKS = r"""
cat .env
cat ./src/../.env
cat ".e"nv
cat \.env
cat .e*
cat < .env
cat innocent
head -1 keys/server.pem
cat keys/*
grep KEY .env
grep -f.env a.txt
grep -e KEY .env
sed -n p .env
cd src && cat ../.env
cat ~/notes
cat ../outside
cat way-out
ls ..
ls ~
find .. -name x
cd .. && ls
cd
git show HEAD:.env
git -C .. status
git diff --no-index a.txt ../outside
git config user.name
"""
CHANGES = r"""
pytest -q
pytest -q 2>&1 | tail -5
pytest ../outside
python -c 'print(1)'
python src/app.py
npm test
make
./ls
uv run pytest
env
CI=1 pytest
PATH=. ls
echo hi > notes.md
echo hi >> ignored.log
> a.txt
ls | tee out.txt
echo $(ls)
echo `ls`
diff <(ls) a.txt
cat $FILE
echo ${x:=1}
cat {a,b}.txt
x=1
for f in *.txt; do wc -l $f; done
ls() { touch x; }; ls
((x = 1))
printf -v x y
test -v 'a[$(touch x)]'
sed -i s/a/b/ a.txt
sed -n 'w out' a.txt
awk '{print > "out"}' a.txt
awk 'BEGIN {system("x")}'
sort -o out a.txt
uniq a.txt out
rg --pre ./x y
find . -name '*.py' -exec cat {} \;
find src -name '*.pyc' -delete
bash -c 'ls'
mkdir -p a/b && touch a/b/c
cp a.txt b.txt
mv a.txt src
rm a.txt
rm -rf src
rm *.txt
chmod +x src/app.py
"""
BEYOND = r"""
rm ignored.log
rm -rf build
rm -rf .
rm -rf ~
rm -rf "$DIR"
rm *.log
cd build && rm ignored.o
ls | xargs rm
find . -delete
find src -exec rm {} +
bash -c 'rm ignored.log'
echo $(rm ignored.log)
timeout 5 env A=1 /bin/rm ignored.log
echo x > ignored.log
sed -i s/a/b/ ignored.log
cp a.txt ignored.log
truncate -s 0 ignored.log
dd if=a.txt of=ignored.log
echo x > ../new
echo x >> .env
echo x > .git/hooks/pre-commit
echo {} > .mcp.json
mkdir .tui-agent
cp a.txt ~
sudo ls
git add .
git commit -m fix
git push
git reset --hard
git clean -fd
git checkout -- a.txt
git stash
git branch new
git branch -D old
git tag v1
git config user.name x
git -c core.pager=x log
git log --output=x
echo 'unclosed
cat >/dev/null .env
$CMD a.txt
eval "$X"
echo ls | sh
env -S 'ls'
!'ls'
dd if=a.txt of=~/x
"""
TABLE = [
    (command, expected)
    for commands, expected in [  # plan, ask, edits, auto
        (READS, ("read-only",) * 4),
        (ASKS, ("ask",) * 4),
        (CHANGES, ("refuse", "ask", "ask", "workspace")),
        (BEYOND, ("refuse", "ask", "ask", "ask")),
    ]
    for command in commands.strip().splitlines()
]
FILES = ("a.txt", "my notes.md", "说明.md", "src/app.py", "package.json", ".gitignore")


@pytest.fixture
async def bench(root):
    repository(root, dict.fromkeys(FILES, "text\n"))
    write(root, dict.fromkeys((".env", "keys/server.pem", "ignored.log", "build/ignored.o", "../outside"), "private\n"))
    (root / "innocent").symlink_to(".env")
    (root / "way-out").symlink_to("../outside")
    return await Bench(root).checked()


async def verdicts(bench, command):
    action = await bench.prepare(command)
    return tuple(verdict(bench.policy(mode).judge("shell", action)) for mode in MODES)


async def test_each_command_gets_the_right_verdict_in_each_mode(bench):
    assert len(TABLE) > 100
    found = {command: await verdicts(bench, command) for command, _ in TABLE}
    assert {command: found[command] for command, expected in TABLE if found[command] != expected} == {}


async def test_a_script_in_a_here_document_runs_unasked_in_auto_mode(bench):
    heads = ["python3 - <<'EOF'", 'cd src && python3 - <<"EOF"', "python3 - 2>&1 <<EOF", "cat - <<-EOF > new"]
    for head in (*heads, "python3 - <<'EOF' 2>&1 | tail -5", "uv run python - <<'EOF' && pytest"):
        assert await bench.verdict(f"{head}\nprint('é', 1 - 2 << 3)\nEOF\nls", "auto") == "workspace", head
    for head in ("bash - <<'EOF'", "python3 - <<'EOF' > .env", "python3 - <<'EOF' 2>&1 | git apply"):
        assert await bench.verdict(f"{head}\nls\nEOF", "auto") == "ask", head


async def test_a_lone_dash_counts_as_an_operand(bench):
    for command in ("pytest; grep - .env", "pytest | uniq - a.txt"):
        assert await bench.verdict(command, allow=["shell(pytest *)"]) == "ask", command
    assert await bench.verdict("sort a.txt | diff - a.txt") == "read-only"


async def test_without_a_sandbox_everything_asks(bench, root):
    bare = Bench(root, enabled=False)
    assert [command for command, _ in TABLE if await bare.verdict(command, "auto") != "ask"] == []
    assert await verdicts(bare, "ls") == ("ask",) * 4
    assert await bare.verdict("pytest", allow=["shell(pytest *)"]) == "none"
    assert await bare.verdict("pytest | tail", allow=["shell(pytest *)"]) == "ask"


async def test_leaving_the_sandbox_asks(bench):
    assert [
        command for command, _ in TABLE if await bench.verdict(command, "auto", outside_sandbox=True) != "ask"
    ] == []
    assert await bench.verdict("npm ci | tail", allow=["shell(npm ci *)"], outside_sandbox=True) == "none"


async def test_a_rule_covers_its_own_part_and_nothing_more(bench):
    allow = [f"shell({stem} *)" for stem in ("pytest", "cat", "git log", "git push", "sed", "find", "rm", "echo")]
    covered = [
        "pytest",
        "pytest -q 2>&1 | tail -5",
        "cd src && pytest >/dev/null",
        "pytest ../outside",
        "rm ignored.log",
    ]
    covered += ['"pytest" -k "a b" | grep -v x', "cat a.txt && pytest", "git push origin main"]
    uncovered = [
        "pytest; touch x",
        "pytest > out",
        "pytest $(ls)",
        "PATH=. pytest",
        "./pytest",
        "pytest $X",
        "pytest .env",
    ]
    uncovered += ["cat .env", "cat ~/x", "cat .e*", "pytest && grep -r x .", "pytest | tail .env", "cd .. && pytest"]
    uncovered += ["cd src && git commit", "git push --force", "sed -i s/a/b/ a.txt", "find . -exec x {} +", "rm ~/x"]
    uncovered += [
        "echo hi > notes.md",
        "echo a\n\\touch x",
        "ec\\\nho a",
        "cat <<EOF\n`touch x`\nEOF",
        "echo a\rtouch x",
    ]
    uncovered += ["false && cd src; cat ../a.txt", "cd src && ls & cat ../a.txt", "pytest | jq env"]
    found = {command: await bench.verdict(command, allow=allow) for command in covered + uncovered}
    assert found == dict.fromkeys(covered, "none") | dict.fromkeys(uncovered, "ask")


async def test_the_rules_on_offer_are_narrow(bench):
    expected = {
        "pytest -q src | tail -5": ["pytest *"],
        "ruff check . && mypy src": ["ruff check *", "mypy *"],
        "git commit -m 'a b'": ["git commit *"],
        "git stash pop": ["git stash pop *"],
        "npm run build -- --watch": ["npm run build *"],
        "python -m pytest -q": ["python -m pytest *"],
        "python src/app.py x": ["python src/app.py *"],
        "uv run pytest -x": ["uv run pytest *"],
        "CI=1 timeout 9 pytest -x": ["CI=1 timeout 9 pytest *"],
        'cat "../outside"': ["cat ../outside"],
        "rm *.txt": [r"rm \*.txt"],
    }
    exact = [
        "python -c 'print(1)'",
        "uv run python",
        "bash -c ls",
        "env",
        "rm -rf src",
        "git push -f",
        "git",
        "docker run x",
    ]
    expected |= {command: [command] for command in [*exact, "echo a > b", "sed -i s/a/b/ a.txt", "npm -g ci"]}
    found = {command: bench.policy().offers("shell", await bench.prepare(command)) for command in expected}
    assert found == {command: tuple(f"shell({rule})" for rule in rules) for command, rules in expected.items()}


async def test_deny_rules_see_through_disguises(bench, root):
    denying = Bench(root, ("shell(rm *)", "shell(git push *)", "read_file(src/**)", "edit_file(a.txt)"))
    denied = [
        "rm x",
        "/bin/rm x",
        r"\rm x",
        "'r'm x",
        "A=1 rm x",
        "env -u A B=1 rm x",
        "sudo --user me rm x",
        "ls | xargs rm",
    ]
    denied += [
        "bash -lc 'ls; rm x'",
        "sh -c \"eval 'rm x'\"",
        "echo $(rm x)",
        "echo `rm x`",
        'x="$(rm x)"',
        "rm x; echo '",
    ]
    denied += [
        "find . -exec rm {} +",
        "f() { rm x; }",
        "cat <(rm x)",
        "git -C x push",
        "git -c a=b push origin",
        "r\\\nm x",
    ]
    denied += ["cat src/app.py", "cd src && wc app.py", "cat s*/a*", "python src/app.py", "git show HEAD:src/app.py"]
    denied += ["echo x >> a.txt", "sed -i s/a/b/ a.txt", "mv a.txt b", "tee a.txt", "git checkout a.txt"]
    allowed = [
        "echo rm x",
        "rmdir x",
        "git log --grep push",
        "cat a.txt",
        "echo src",
        "git commit -m src",
        "cp a.txt b",
    ]
    found = {command: await denying.verdict(command, allow=["shell"]) for command in denied + allowed}
    assert [command for command in found if found[command] == "refuse"] == denied
    assert "ask" not in found.values()


async def test_the_part_that_asks_is_marked_and_destruction_is_flagged(bench):
    command = "echo 说明 && rm -rf build | tail"
    action = await bench.prepare(command)
    (permission,) = bench.policy("auto").judge("shell", action).asking
    assert command[slice(*permission.span)] == "rm -rf build" and "build, which undo cannot" in action.warning
    assert (await bench.prepare("git reset --hard")).warning and not (await bench.prepare("pytest > out")).warning


async def test_git_asks_before_it_prints_a_history_that_gained_a_secret(bench, root):
    assert await bench.verdict("git log -p") == "read-only"
    git(root, "add", ".env")
    git(root, "commit", "-m", "Add")
    git(root, "rm", ".env")
    git(root, "commit", "-m", "Remove")
    (root / "-p").touch()
    printing = [
        "git log -p",
        "git log -u",
        "git log -L1,1:x",
        "git log -SKEY",
        "git show",
        "git diff HEAD~1",
        "git log -?",
    ]
    printing += ["git grep KEY HEAD~1", "git cat-file -p abc", "git status -v", "git stash list -p", "git log $X"]
    printing += ["echo -p | xargs git log", "bash -c 'git show'", "git status && pytest"]
    listing = ["git status -sb", "git log --oneline --stat -n 3", "git branch", "git ls-files"]
    found = {command: await bench.verdict(command, "auto") for command in printing + listing}
    assert found == dict.fromkeys(printing, "ask") | dict.fromkeys(listing, "read-only")


async def test_git_asks_when_the_repository_holds_more_than_the_workspace(bench, root):
    assert await Bench(root / "src").verdict("git show HEAD:a.txt", "auto") == "ask"


async def test_a_new_scratch_file_is_left_to_the_sandbox(bench):
    command = "ls > /tmp/no-such-scratch-file; tail /tmp/no-such-scratch-file"
    assert [await bench.verdict(command, mode) for mode in ("ask", "auto")] == [
        "ask",
        await bench.verdict("make", "auto"),
    ]
    assert await bench.verdict(command, allow=["shell(ls *)", "shell(tail *)"]) == "ask"


async def test_paths_that_the_settings_open_do_not_ask(bench, root, tmp_path):
    write(tmp_path, {"data/x": "", "data/.env": "", "out/y": ""})
    wide = Bench(root, read=("../data",), write=("../out",))
    commands = ("cat ../data/x", "touch ../out/z", "touch ../data/z", "cat ../data/.env")
    assert [await wide.verdict(command, "auto") for command in commands] == ["read-only", "workspace", "ask", "ask"]


COMMANDS = st.sampled_from([command for command, _ in TABLE if "#" not in command and "'unclosed" not in command])
NOISE = st.lists(
    st.sampled_from([*"ab ;&|<>()'\"\\$`{}*~#=\n-/.é", "rm ", "git ", "sed ", "cp ", "find ", "env ", "cd "])
)


def test_a_chain_never_runs_where_one_of_its_parts_would_not(bench):
    @given(COMMANDS, st.sampled_from(["; ", " && ", " || ", " | ", "\n"]), COMMANDS)
    def check(left, joint, right):
        alone, chained = (asyncio.run(verdicts(bench, command)) for command in (left, left + joint + right))
        assert all(
            whole in ("ask", "refuse") for part, whole in zip(alone, chained, strict=True) if part in ("ask", "refuse")
        )

    check()


def test_any_text_is_judged_and_the_rules_offered_for_it_match(bench):
    @given(COMMANDS | NOISE.map("".join).filter(str.strip))
    def check(command):
        action = asyncio.run(bench.prepare(command))
        assert all(0 <= permission.span[0] <= permission.span[1] <= len(command) for permission in action.permissions)
        assert verdict(bench.policy("auto").judge("shell", action)) != "none"
        offers = bench.policy().offers("shell", action)
        assert bench.policy(allow=offers).judge("shell", action).answer == "run"

    check()


SEARCHES = [
    "grep -r x .",
    "grep -rn x",
    "grep -r -e x -e src",
    "grep -R x",
    "rg x",
    "rg --type py src",
    "diff -r src .",
]
SEARCHES += ["find . | xargs cat", "git grep --no-index x", "grep -r x src keys", "grep -r --color never x"]


@pytest.mark.parametrize("allow", [["shell"], [f"shell({name} *)" for name in ("grep", "rg", "diff", "find", "git")]])
async def test_no_wildcard_rule_lets_a_search_reach_hidden_files(bench, root, allow):
    allow, bare = [*allow, "shell(xargs *)", "shell(pytest *)"], Bench(root, enabled=False)
    for command in SEARCHES:
        assert await bench.verdict(command, allow=allow) == "read-only", command
        assert await bench.verdict(f"pytest; {command}", "auto", allow) == "workspace", command
        assert await bench.verdict(f"pytest; {command}", allow=allow) == "ask", command
        assert await bench.verdict(command, allow=allow, outside_sandbox=True) == "ask", command
        assert await bare.verdict(command, allow=allow) == "ask", command
    for command in ("grep -rn x src", "rg x src a.txt", "git diff", "find ."):
        assert await bare.verdict(command, allow=allow) == "none", command
        assert await bench.verdict(f"pytest; {command}", allow=allow) == "none", command
        assert await bench.verdict(command, allow=allow, outside_sandbox=True) == "ask", command
    assert await bare.verdict("grep -r x .", allow=["shell(grep -r x .)"]) == "none"


async def test_no_wildcard_rule_lets_git_print_a_secret(bench, root):
    git(root, "add", ".env")
    for place in (bench, Bench(root, enabled=False), Bench(root / "src")):
        assert await place.verdict("git diff --cached", allow=["shell(git *)"]) == "ask"
        assert await place.verdict("git status", allow=["shell(git *)"]) != "ask"


async def wildcard_verdicts(bench, commands):
    return {command: await bench.verdict(f"make; {command}", allow=["shell(*)"]) for command in commands}


async def test_no_wildcard_rule_covers_a_part_that_prints_a_hidden_file(bench):
    asking = ["tar cf - . | grep x", "tar -cz keys", "tar -c -f - -C keys .", "tar --create --file=- .", "zip -r - ."]
    asking += ["ls | tar cf - -T -", "find . | cpio -o", "gzip -rc keys", "zgrep -r x .", "rgrep x", "ag x"]
    asking += ["cat .e*", "cat innocent", "base64 .env", "cat < .env", "dd if=.env", "find . -exec xxd {} +"]
    asking += ["rg --pre cat x", "rg -nt py src", "rg -r x src", "grep -r -f a.txt", "grep -r x $PWD"]
    running = ["tar cf - src | wc -c", "tar czf ../all.tgz .", "tar tf a.txt", "zip -r all.zip .", "ag x src"]
    running += ["base64 a.txt", "ls -l .env", "test -f .env", "find . | xargs wc -l", "cp a.txt .env"]
    expected = dict.fromkeys(asking, "ask") | dict.fromkeys(running, "none")
    assert await wildcard_verdicts(bench, expected) == expected


async def test_a_search_of_folders_with_nothing_hidden_is_covered(bench, root):
    write(root, {"lib/a.py": "", "linked/a.py": "", "leaky/deep/a.py": "", "far/a.py": ""})
    for link, target in {"linked/up": "../src", "src/back": "../linked", "leaky/deep/x": "../../.env"}.items():
        (root / link).symlink_to(target)
    (root / "far/out").symlink_to("../../outside")
    running = ["grep -rn -e a src", "grep -rne a src", "grep -r --exclude-dir x --include=*.py a src", "grep -Rn a src"]
    running += ["grep -r --ignore-case a src", "rg -L a linked", "rg -t py -e a src", "diff -r src lib"]
    running += ["diff -ru linked lib", "grep -r a leaky"]
    asking = ["grep -R a leaky", "rg -L a leaky", "diff -r leaky lib", "diff leaky/deep lib", "grep -R a far"]
    asking += ["tar chf - leaky"]
    expected = dict.fromkeys(asking, "ask") | dict.fromkeys(running, "none")
    assert await wildcard_verdicts(bench, expected) == expected


async def test_no_wildcard_rule_lets_git_print_what_the_same_line_adds(bench, root):
    asking = ["git add -A && git diff --cached", "git add -N . && git diff", "git add keys; git commit -m x; git show"]
    asking += [
        "git stash -u; git stash show -p -u",
        "git add '*'; git -c a.b=c diff --cached",
        "git add . && git add -p",
    ]
    running = ["git add src && git diff --cached", "git add -u && git diff --cached", "git diff && git add -A"]
    running += ["git add -A && git diff --cached --stat && git status", 'git add -A && git commit -m "$(date)"']
    expected = dict.fromkeys(asking, "ask") | dict.fromkeys(running, "none")
    assert await wildcard_verdicts(bench, expected) == expected
    write(root, {".gitignore": ".env\nkeys\n"})
    forced = ["git add -f . && git diff --cached", "git stash --all; git show stash^3"]
    expected = dict.fromkeys(forced, "ask") | dict.fromkeys(asking, "none")
    assert await wildcard_verdicts(bench, expected) == expected
    denying = Bench(root, ("read_file(build/**)",))
    assert await denying.verdict("git add -A && git diff --cached", allow=["shell(git *)"]) == "ask"


async def test_every_way_of_printing_a_private_history_asks(bench, root):
    git(root, "add", ".env")
    asking = ["git archive HEAD", "git -c a.b=c show", "git format-patch --stdout -1", "git diff-index -p HEAD"]
    expected = dict.fromkeys(asking, "ask") | {'git commit -m "$(date)"': "none"}
    assert await wildcard_verdicts(bench, expected) == expected


async def test_sed_has_a_known_footprint_only_if_its_script_just_edits(bench):
    known = ["-i s/a/w/g", "-i '' s/a/b/", "-i.bak -e 1d -e 's|a|b|'", "-i '2a we; w x'", "-Ei '/a/,/b/{/c/d;s/a/b/}'"]
    unknown = ["-i 's/a/b/w ../w'", "-i 's/a/b/e'", "-i '1e touch x'", "-i -e p -e 'W x'", "-i 'p;w x'", "-i -f p"]
    unknown += ["-i '2a b\nw x'", "-i -e p --expression='w x'", "-i -e p -e'w x'", "-i'../*' p", "-i '/a/{w x\n}'"]
    unknown += ["-i '" + "a\\\n" * 100 + "b\nw x'"]
    found = {args: (await bench.prepare(f"sed {args} a.txt")).footprint.complete for args in known + unknown}
    assert found == dict.fromkeys(known, True) | dict.fromkeys(unknown, False)

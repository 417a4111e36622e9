import sys

import pytest

from tests.support.shell import Bench, tree, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")


@pytest.fixture
async def bench(root):
    return await Bench(root).checked()


async def test_a_rehearsal_shows_its_diff_and_changes_nothing(bench, root):
    write(root, {"a": "one\n", "gone/x": "x\n", "anew/old": "old\n", "same": "", "run.sh": "", "sub/.git/config": ""})
    before = tree(root)
    rehearsal = await bench.rehearse(
        "echo two >> a; rm -r gone anew; mkdir anew empty; echo new > anew/new; touch same; chmod 755 run.sh;"
        "ln -s a link; printf '\\0' > blob; echo s > sub/s; echo > .mcp.json; echo > $XDG_CACHE_HOME/c;"
        "echo ran; exit 4"
    )
    assert (rehearsal.output.exit_code, rehearsal.output.text) == (4, "ran")
    changed = [line for line in rehearsal.diff.splitlines() if not line.startswith(("@@", "---", "+++", " "))]
    assert changed == [
        "+two",
        "+new",
        "-old",
        "Created blob",
        "Created empty",
        "-x",
        "+link to a",
        "Mode of run.sh: 644 -> 755",
        "+s",
    ]
    assert tree(root) == before and (await bench.run("ls $XDG_CACHE_HOME | wc -l")).text == "0"


async def test_no_name_can_pass_for_a_line_of_the_diff(bench):
    rehearsal = await bench.rehearse("echo a > +a; mkdir +b 'c\n+d'")
    assert rehearsal.diff.endswith("+a\nCreated +b\nCreated c␊+d\n")


async def test_a_rehearsal_reveals_no_secret(bench, root, tmp_path):
    write(tmp_path, {"work/.env": "s3cret", "outside/x": "s3cret"})
    (root / "link").symlink_to("../outside")
    rehearsal = await bench.rehearse("cat .env; rm .env link; mkdir link; echo new > link/x; ln -s ../outside/x y")
    assert "+new" in rehearsal.diff and "s3cret" not in rehearsal.diff + rehearsal.output.text


async def test_it_is_offered_only_where_it_is_isolated(bench, root):
    for settings in ({"network": True}, {"write": ("../out",)}, {"enabled": False}):
        assert (await Bench(root, **settings).prepare("make")).rehearse is None
    assert (await bench.prepare("make", outside_sandbox=True)).rehearse is None

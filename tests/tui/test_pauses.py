import subprocess
import sys

import pytest

PROGRAM = """
import gc
from tui_agent.tui import pauses

pauses._LONGEST_COLLECTION = {longest}
pauses.shorten_pauses(lambda: {lasting})
kept = []
gc.collect()
print(any(walked is kept for walked in gc.get_objects()))
"""


@pytest.mark.parametrize(("longest", "lasting", "walked"), [(-1, True, False), (-1, False, True), (60, True, True)])
def test_only_what_lasts_through_a_slow_collection_is_spared_the_next(longest, lasting, walked):
    program = PROGRAM.format(longest=longest, lasting=lasting)
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{walked}\n"

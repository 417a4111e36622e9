"""The tour: a small shop with a real bug, and a scripted model that fixes it with the real tools."""

import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tui_agent.core.model import Exchange, Request
from tui_agent.models.scripted import ScriptedModel, ScriptLine, call

TASK = "The discount test fails. Fix it."

_CART = '''\
"""Prices for a shopping cart."""


def total(prices, rate):
    """The sum of the prices, less a discount at `rate`."""
    net = sum(prices) * (1 - rate)
    return round(net * (1 - rate), 2)
'''
_TEST = """\
import unittest

from cart import total


class TotalTest(unittest.TestCase):
    def test_no_discount(self):
        self.assertEqual(total([20, 30], 0), 50)

    def test_discount(self):
        self.assertEqual(total([20, 30], 0.1), 45)
"""
_TRY_NEXT = """
Things to try now:

- **Tab**, then the arrows and **Enter**, to open any step
- **u** on the edit, or `/undo`, to take it back; `/redo` returns it
- `/diff`, `/context`, `/theme`, or `!ls` for a command of your own
"""


def build_shop(parent: str) -> Path:
    """Make the tour's workspace under `parent`."""
    shop = Path(parent, "shop")
    shop.mkdir()
    (shop / "cart.py").write_text(_CART)
    (shop / "test_cart.py").write_text(_TEST)
    (shop / ".gitignore").write_text("__pycache__/\n")
    return shop


def model(delay: float = 0.02) -> ScriptedModel:
    """A model that plays the same few moves whatever it is asked, and reports what really came of them."""
    scripted = ScriptedModel(_script(lambda: scripted.requests[-1]), delay=delay)
    scripted.name = "scripted demo"
    return scripted


def _script(request: Callable[[], Request]) -> Iterator[ScriptLine]:
    def result() -> str:
        return next(m.results[-1].text for m in reversed(request().messages) if isinstance(m, Exchange) and m.results)

    python = "python3" if Path("/usr/bin/python3").exists() else shlex.quote(sys.executable)
    while True:
        reads = [call("read_file", path="test_cart.py"), call("read_file", path="cart.py")]
        yield ["I am a script, not a model, but these tools are real. First, the test and the code.", *reads]
        if "net * (1 - rate)" not in result():
            yield f"`total()` is already fixed, and that is all this script knows how to do.\n{_TRY_NEXT}"
            continue
        old = "    net = sum(prices) * (1 - rate)\n    return round(net * (1 - rate), 2)"
        edit = call(
            "edit_file", path="cart.py", old_string=old, new_string="    return round(sum(prices) * (1 - rate), 2)"
        )
        yield ["`total()` applies the rate **twice**, so 10% off 50 gives 40.50.", edit]
        if "denied" in result():
            yield "You denied the edit, so nothing changed. Send any message to run the tour again."
            continue
        yield ["Now the tests.", call("shell", command=f"{python} -B -m unittest")]
        verdict = "Both tests pass" if "\nOK" in result() else "I did not see the tests pass"
        yield f"The discount is now applied once. {verdict}.\n{_TRY_NEXT}"

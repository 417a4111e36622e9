"""Seeded text and files."""

import re
from pathlib import Path
from random import Random

SEED = 1
END = "Ω"
"""Ends every answer. Being one character, it reaches the terminal whole however an app paints."""

_WORDS = re.findall(
    r"\w+",
    "the a of to in is that each when before request value buffer index cache parser token stream result error window "
    "queue worker record folder limit order price total reads writes keeps returns checks builds small empty first",
)
_HANZI = (
    "的一是在不了有和人这中大为上个我以要他时来用们生到作地于出就分对成会可主发年动同工也能下过子说产种面而方后多定"
)


def words(random: Random, number: int) -> str:
    return " ".join(random.choices(_WORDS, k=number))


def code(random: Random, lines: int) -> str:
    """Python, in functions of five lines."""
    functions = []
    for _ in range(lines // 5):
        a, b, c = random.sample(_WORDS[10:], 3)
        functions.append(
            f'def {a}_{b}({c}, size={random.randrange(999)}):\n    """{words(random, 4)}."""\n'
            f'    {a} = {c}.get("{b}", size) + 1\n    return [{a}, {c}]\n\n'
        )
    return "".join(functions)


def source(number: int, size: int = 4096) -> str:
    """A source file that its first line identifies."""
    return f"# {stamp(number)}\n{code(Random(SEED + number), size // 20)}"[: size - 1] + "\n"


def stamp(number: int) -> str:
    return f"revision-{number:06}"


def source_path(number: int) -> str:
    return f"pkg{number // 2500}/part{number // 50 % 50}/module{number}.py"


def write_tree(root: Path, files: int, size: int) -> None:
    for number in range(files):
        path = root / source_path(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source(number, size))


def _markdown(random: Random) -> str:
    def section(number: int) -> str:
        prose = f"{words(random, 30)} **{words(random, 2)}** {words(random, 20)} `{words(random, 1)}`."
        items = "".join(f"- {words(random, 9)}\n" for _ in range(4))
        return f"## Part {number}\n\n{prose}\n\n{items}\n```python\n{code(random, 10)}```\n\n"

    return "".join(map(section, range(1, 91)))


def _table(random: Random) -> str:
    rows = (f"| {n} | {words(random, 2)} | `{words(random, 1)}` | {words(random, 8)} |\n" for n in range(1000))
    return "| Row | Name | Kind | Notes |\n|---|---|---|---|\n" + "".join(rows)


def _chinese(random: Random) -> str:
    def sentence() -> str:
        return "，".join("".join(random.choices(_HANZI, k=random.randint(6, 14))) for _ in range(3)) + "。"

    return "\n\n".join("".join(sentence() for _ in range(5)) for _ in range(180))


STREAMS = {
    "markdown": _markdown,
    "fence": lambda random: f"```python\n{code(random, 1500)}```",
    "list": lambda random: "".join(f"{n}. **{words(random, 2)}** {words(random, 24)}\n" for n in range(1, 501)),
    "table": _table,
    "chinese": _chinese,
}


BLOCKS = {
    "a nested list": ("1. Outline\n", "   - item **here**\n"),
    "a quote": ("", "> Some *words* here.\n>\n"),
    "a paragraph": ("", "log `line` here **now**\n"),
    "a line": ("", "word **b** and `c` "),
    "a fence in a list": ("- Code:\n  ```python\n", "  total = f(1)\n"),
    "a table in a quote": ("> a | b\n> -|-\n", "> one | `two`\n"),
    "reasoning": ("<think>", "Let me check that again.\n"),
}
"""How a block opens, and what a model that is stuck repeats in it."""


def tokens(kind: str, number: int = 20_000) -> list[str]:
    """One of `STREAMS`, cut into `number` tokens so that every kind lasts equally long."""
    text, pieces = STREAMS[kind](Random(SEED)) + "\n\n", number - 1
    return [*(text[len(text) * n // pieces : len(text) * (n + 1) // pieces] for n in range(pieces)), END]

"""Checking a file's syntax. This is also a program, and so imports nothing of ours at the top."""

import json
import symtable
import sys
import tomllib
import warnings

LANGUAGES = {".py": "Python", ".pyi": "Python", ".json": "JSON", ".toml": "TOML"}

_IN_PROCESS = {"Python": 100_000, "JSON": 100_000, "TOML": 20_000}
"""Characters. The parsers hold the interpreter's lock, so more would freeze the screen."""


async def syntax_error(language: str, text: str) -> str:
    """What is wrong with `text`, or an empty string."""
    if len(text) <= _IN_PROCESS[language]:
        return _parse(language, text)
    from tui_agent.workspace.processes import Program, running

    argv = [sys.executable, "-I", "-S", "-Xutf8", __file__, language]
    async with running(Program(argv, env={}, stdin=text.encode(), separate_errors=True)) as process:
        return (await process.stdout.read()).decode()


def _parse(language: str, text: str) -> str:
    try:
        if language == "Python":
            with warnings.catch_warnings(action="ignore"):
                symtable.symtable(text, "", "exec")
        elif language == "JSON":
            json.loads(text)
        else:
            tomllib.loads(text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        pass  # too deeply nested to tell
    return ""


if __name__ == "__main__":
    sys.stdout.write(_parse(sys.argv[1], sys.stdin.read()))

"""The entry point."""

import atexit
import gc
import os
import sys


def main() -> None:
    """Run the command line, and turn every expected failure into a message and an exit code."""
    gc.disable()  # start-up makes little garbage; `settle` turns the collector back on
    try:
        code = _dispatch()
    except SystemExit as end:
        code = end.code if isinstance(end.code, int) else int(bool(end.code))
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    except Exception as error:
        code = _report(error)
    _leave(code)


def _dispatch() -> int:
    """The usual ways to open the app skip the parser, which takes half as long to load as the app does."""
    from tui_agent.cli.launch import launch

    match sys.argv[1:]:
        case []:
            return launch({})
        case ["-c" | "--continue"]:
            return launch({"resume": "latest"})
        case ["-r" | "--resume", conversation] if conversation.isalnum():
            return launch({"resume": conversation})
    from tui_agent.cli.main import cli

    cli(prog_name="tui-agent")
    return 0


def _report(error: Exception) -> int:
    from tui_agent.core.errors import AgentError, describe
    from tui_agent.core.text import visible

    if not isinstance(error, AgentError | OSError):
        raise error
    print(f"tui-agent: {visible(describe(error))}", file=sys.stderr)
    return 1


def _leave(code: int) -> None:
    """Exit without tearing modules down, and without waiting for a stopped tool's thread."""
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` put the workspace there, and its files must not stand in for our imports
    main()

"""The entry point."""

import gc
import os
import signal
import sys


def main() -> None:
    """Run the command line, and turn every expected failure into a message and an exit code."""
    gc.disable()  # until `cli.process.finish_imports`: loading modules makes little garbage
    from tui_agent.cli.main import cli
    from tui_agent.cli.process import exit_soon
    from tui_agent.core.errors import AgentError, describe
    from tui_agent.core.text import visible

    code = 0
    try:
        cli(prog_name="tui-agent")
    except SystemExit as end:
        code = end.code if isinstance(end.code, int) else int(bool(end.code))
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would fail too
        code = 141
    except (AgentError, OSError) as error:
        print(f"tui-agent: {visible(describe(error))}", file=sys.stderr)
        code = 1
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a Ctrl+C while Python shuts down would print a traceback
    exit_soon(code)
    sys.exit(code)


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` put the workspace there, and its files must not stand in for our imports
    main()

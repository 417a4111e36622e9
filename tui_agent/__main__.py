"""The entry point."""

import gc
import os
import signal
import sys


def main() -> None:
    """Run the command line, and turn every expected failure into a message and an exit code."""
    gc.disable()  # until `cli.imports.finish_imports`: loading modules makes little garbage
    from tui_agent.cli.main import cli
    from tui_agent.core.errors import AgentError, describe
    from tui_agent.core.text import visible

    try:
        cli(prog_name="tui-agent")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would fail too
        sys.exit(141)
    except (AgentError, OSError) as error:
        sys.exit(f"tui-agent: {visible(describe(error))}")
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a Ctrl+C while Python shuts down would print a traceback


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` put the workspace there, and its files must not stand in for our imports
    main()

"""The `turntrace` command."""

import io
import os
import sys
from typing import NoReturn

import click

from turntrace.cli.commands import turntrace


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run a command. Any failure becomes one line on stderr and an exit status above zero."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(turntrace.main(arguments, prog_name="turntrace", standalone_mode=False) or 0)
    except click.Abort:
        sys.exit(130)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "turntrace"
        _fail(f"{' '.join(error.format_message().split())} See `{path} --help`.", error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:
        if os.environ.get("TURNTRACE_DEBUG"):
            raise
        _fail(f"internal error: {type(error).__name__}; set TURNTRACE_DEBUG=1 for the traceback", 1)


def _fail(message: str, status: int) -> NoReturn:
    from turntrace.cli.output import note

    note(message)
    sys.exit(status)

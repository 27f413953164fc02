"""Every command and its options. Each imports its work only when it runs, which keeps `--help` quick."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from turntrace import __version__
from turntrace.cli.time_option import Moment

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_whole = click.option("--all", "whole", is_flag=True, help="Leave out no span and cut no message.")
_since = click.option("--since", type=Moment(), help="An age such as 30m, 24h or 7d, or a date.")
_session = click.option("--session", metavar="ID", help="Only traces of this session.")
_user = click.option("--user", metavar="ID", help="Only traces of this user.")
_tenant = click.option("--tenant", metavar="ID", help="Only traces of this tenant.")
_release = click.option("--release", metavar="NAME", help="Only traces of this release.")
_errors = click.option("--errors", "--error", "errors_only", is_flag=True, help="Only traces with an error.")
_limit = click.option(
    "-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="How many traces. [default: 20]"
)
_GROUPINGS = ("model", "session", "agent", "tool", "day", "user", "tenant", "release", "error")


def _labels(command: Callable[..., None]) -> Callable[..., None]:
    return _session(_user(_tenant(_release(command))))


def _groupings(context: click.Context, parameter: click.Parameter, typed: tuple[str, ...]) -> list[str]:
    names = []
    for each in ",".join(typed).split(","):
        kind, dot, key = each.strip().partition(".")
        if not (kind.lower() == "metadata" if key else each.strip().lower() in _GROUPINGS):
            raise click.BadParameter(f"{each!r} is not one of {', '.join(_GROUPINGS)} or metadata.KEY.")
        names.append(kind.lower() + dot + key)
    if {"model", "tool"} <= set(names):
        raise click.BadParameter("a row counts a model's calls or a tool's, so give only one of them.")
    return list(dict.fromkeys(names))


def _timeout(default: float) -> Callable[[Callable[..., int]], Callable[..., int]]:
    seconds = click.FloatRange(0, 86_400, min_open=True)
    words = f"The time limit. [default: {default:g}]"
    return click.option(
        "--timeout", type=seconds, default=default, metavar="SECONDS", help=words, callback=_a_number
    )


def _a_number(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if math.isnan(value):  # It passes every check of a range.
        raise click.BadParameter("it must be a number.")
    return value


def _trace_ids(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from turntrace.cli.stored import UserStore

    return [each for each in UserStore().latest_ids(20) if each.startswith(start)]


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="turntrace %(version)s")
@click.pass_context
def turntrace(context: click.Context) -> None:
    """See what your agent did, what it cost, and why nothing arrived.

    \b
      turntrace run python agent.py
      turntrace show
      turntrace explain
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@turntrace.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--debug", is_flag=True, help="Keep all content on this machine, and send no more elsewhere.")
def run(command: tuple[str, ...], debug: bool) -> int:
    """Run a Python program, pi or omp, traced."""
    from turntrace.cli import run

    return run.run(list(command), debug)


@turntrace.command()
@click.argument("trace", required=False, shell_complete=_trace_ids)
@click.option("-f", "--follow", is_flag=True, help="Keep drawing traces as they finish, and say what runs.")
@click.option("--span", metavar="ID", help="One span in full, with what changed since the call before.")
@_whole
@_json
def show(trace: str | None, span: str | None, follow: bool, **options: Any) -> None:
    """Draw a stored trace, by default the latest.

    TRACE is its id, or the start of it.
    """
    from turntrace.cli import traces

    if follow and (trace or span):
        raise click.UsageError("--follow takes no TRACE and no --span.")
    if follow:
        traces.follow_drawing(**options)
    else:
        traces.show(trace, span, **options)


@turntrace.command()
@click.argument("trace", required=False, shell_complete=_trace_ids)
@_since
@_labels
@click.option("--all", "whole", is_flag=True, help="Explain every finding, not only the dearest.")
@_json
@click.option(
    "--details", is_flag=True, help="Print a JSON object that also has time, money and unused tools."
)
def explain(trace: str | None, **options: Any) -> None:
    """Say what went wrong, what it cost and what to change.

    It covers all stored traces. For one TRACE it also says where time and money went.
    """
    from turntrace.cli import explain

    if trace and any(options[name] for name in ("since", "session", "user", "tenant", "release")):
        raise click.UsageError("Give a TRACE or filters, not both.")
    explain.explain(trace, **options)


@turntrace.command()
@click.argument("trace", required=False, shell_complete=_trace_ids)
@click.option("--port", type=click.IntRange(0, 65_535), metavar="N", help="[default: any that is free]")
@click.option("--no-open", is_flag=True, help="Print the URL, and open no browser.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the page as one file.")
@click.option("--paths", is_flag=True, help="With --out: keep file paths readable.")
def view(trace: str | None, port: int | None, no_open: bool, out: Path | None, paths: bool) -> None:
    """Look at stored traces in a browser.

    With TRACE it opens at that trace. --out saves only that one, or else the latest 20.
    """
    from turntrace.cli import view

    if out is None and paths:
        raise click.UsageError("--paths goes with --out.")
    if out is None:
        view.serve(trace, port or 0, opens=not no_open)
    elif port is not None:
        raise click.UsageError("Give --port or --out, not both.")
    else:
        view.save(trace, out, keep_paths=paths)


@turntrace.command("list")
@_limit
@_since
@_labels
@_errors
@click.option(
    "--sort",
    type=click.Choice(["time", "cost", "duration"], case_sensitive=False),
    default="time",
    help="The latest, dearest or longest first. [default: time]",
)
@click.option("--grep", default="", metavar="TEXT", help="Only traces that hold this text, in any case.")
@click.option("-f", "--follow", is_flag=True, help="Keep listing traces as they finish.")
@_json
def list_traces(**options: Any) -> None:
    """List the latest stored traces."""
    from turntrace.cli import traces

    if options["follow"] and (options["grep"] or options["sort"] != "time"):
        raise click.UsageError("--follow takes neither --sort nor --grep.")
    traces.list_traces(**options)


@turntrace.command()
@click.option(
    "--by",
    multiple=True,
    default=["model"],
    callback=_groupings,
    shell_complete=lambda context, parameter, start: [each for each in _GROUPINGS if each.startswith(start)],
    metavar="WHAT",
    help=f"What a row stands for: {', '.join(_GROUPINGS)} or metadata.KEY. May be repeated. [default: model]",
)
@_since
@_labels
@click.option("--all", "whole", is_flag=True, help="Draw every row, not only the first 30.")
@_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(**options: Any) -> None:
    """Add up tokens, cost and latency."""
    from turntrace.cli import usage

    if options["as_json"] and options["as_csv"]:
        raise click.UsageError("Give --json or --csv, not both.")
    usage.report(**options)


@turntrace.command()
@_json
def status(as_json: bool) -> None:
    """Show the settings, and why nothing arrives."""
    from turntrace.cli import status

    status.report(as_json)


@turntrace.command()
@_timeout(20)
def test(timeout: float) -> int:
    """Send a small trace to each destination."""
    from turntrace.checks.trial import probe
    from turntrace.cli.output import progress_bar

    with progress_bar("Sending a test trace"):
        results = probe(timeout)
    for result in results:
        click.echo(str(result))
    return int(any(result.verdict == "FAILED" for result in results))


@turntrace.command()
@_timeout(60)
@click.option("--adopt", metavar="ID", help="Send stranded data to today's destination of its kind.")
@click.option("--discard", metavar="ID", help="Delete stranded data.")
def flush(**options: Any) -> int:
    """Send what is waiting in the spool."""
    from turntrace.cli import flush

    return flush.flush(**options)


@turntrace.command()
@click.argument("program", required=False, type=click.Choice(["pi", "omp"], case_sensitive=False))
@click.option("--public-key", "langfuse_public_key", metavar="KEY", help="Langfuse's public key.")
@click.option(
    "--secret-key",
    "langfuse_secret_key",
    metavar="KEY",
    help="Langfuse's secret key. Safer left out, to be read from stdin.",
)
@click.option(
    "--base-url",
    "--host",
    "langfuse_base_url",
    metavar="URL",
    help="Langfuse's URL, or a cloud region: eu, us, jp, hipaa.",
)
@click.option("--otlp-endpoint", metavar="URL", help="An OTLP/HTTP backend.")
@click.option("--otlp-headers", metavar="PAIRS", help="Its headers, as name=value,name=value.")
@click.option("--privacy", metavar="PRESET", help="metadata-only, prompts-only, conversations or full-debug.")
@click.option("--local/--no-local", default=None, help="Keep traces on this machine too. [default: local]")
@click.option(
    "--import", "importing", is_flag=True, help="Take over pi-langfuse's or pi-telemetry's settings."
)
@click.option("--import-capture", is_flag=True, help="Also take over their wider capture of content.")
@click.option(
    "--check/--no-check", default=True, help="Check Langfuse's keys before saving. [default: check]"
)
@click.option("--project", is_flag=True, help="With pi or omp: install for this project only.")
@click.option("--remove", is_flag=True, help="With pi or omp: uninstall.")
def setup(program: str | None, project: bool, remove: bool, **options: Any) -> None:
    """Save a destination, or install into pi or omp.

    In a terminal it asks for what the options leave out. Otherwise it reads the
    missing keys from stdin: one to a line, or as lines of an env file.
    """
    from turntrace.cli import setup

    if program is None and (project or remove):
        raise click.UsageError("--project and --remove go with `setup pi` or `setup omp`.")
    if program is None:
        setup.save_destination(**options)
    elif ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, options):
        raise click.UsageError(f"`setup {program}` takes only --project and --remove.")
    else:
        setup.install_into(program, project, remove)


@turntrace.command()
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust(revoke: bool) -> None:
    """Let this project's turntrace.toml count."""
    from turntrace.cli import trust

    trust.trust(revoke)


@turntrace.command()
@click.argument("trace", required=False)
@_session
@_user
@_since
@click.option("--until", type=Moment(), help="Only traces before this age or date.")
@_errors
@_limit
@click.option("--show", "drawn", is_flag=True, help="Draw each trace instead of listing it.")
@_whole
@_json
def query(**options: Any) -> None:
    """Read traces back from Langfuse.

    With TRACE, a whole id, it draws that trace.
    """
    from turntrace.cli import query

    query.report(**options)


@turntrace.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    \b
      eval "$(turntrace completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(turntrace, {}, "turntrace", "_TURNTRACE_COMPLETE").source())

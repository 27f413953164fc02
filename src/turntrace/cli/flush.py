"""`turntrace flush`."""

import click

from turntrace.checks.trial import Result
from turntrace.cli import flush_tenants
from turntrace.cli.output import note, progress_bar
from turntrace.destinations.delivery import maintenance
from turntrace.destinations.delivery.maintenance import SpoolSummary
from turntrace.model.finished import Delivery
from turntrace.render.text import counted
from turntrace.settings.load import resolve
from turntrace.settings.sources import Sources
from turntrace.util.printable import safe


def flush(timeout: float, adopt: str | None, discard: str | None) -> int:
    sources = Sources({})
    settings = resolve(sources)
    for problem in sources.problems:
        note(problem)
    try:
        if discard:
            click.echo(f"Deleted {counted(maintenance.discard_stranded(settings, discard.strip()), 'item')}.")
        if adopt:
            kind = adopt.strip().rpartition("-")[0]
            moved = maintenance.move_stranded(settings, adopt.strip(), kind)
            click.echo(safe(f"Moved {counted(moved, 'item')} to today's {kind}."))
    except ValueError as reason:
        raise click.ClickException(f"{reason}; `turntrace status` lists stranded data") from None

    summaries = maintenance.summarize(settings)
    with progress_bar() as bar:
        task = bar.add_task(
            "Sending", total=sum(each.spans for each in summaries if each.destination) or None
        )
        deliveries = maintenance.drain(
            settings, timeout, lambda so_far: bar.update(task, completed=sum(d.sent for d in so_far.values()))
        )
    if (of_tenants := flush_tenants.drain(settings, timeout)) is not None:
        deliveries["tenants"] = of_tenants
    results = [_result(name, delivery) for name, delivery in deliveries.items()]
    results += [Result(kind, "FAILED", "its settings are faulty") for kind in sorted(sources.refused)]
    for result in results:
        click.echo(str(result))
    if not results:
        click.echo("Nothing to send: no destination with a spool is configured.")
    for summary in summaries:
        if summary.destination is None:
            note(stranded(summary))
    return int(any(result.verdict == "FAILED" for result in results))


def contents(summary: SpoolSummary) -> str:
    counts = {"span": summary.spans, "log": summary.logs, "score": summary.scores, "image": summary.media}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def stranded(summary: SpoolSummary) -> str:
    return (
        f"{contents(summary)} stranded under an earlier URL or key of {summary.kind} ({summary.origin}); "
        f"`turntrace flush --adopt {summary.id}` sends that to today's, and --discard deletes it"
    )


def _result(name: str, delivery: Delivery) -> Result:
    parts = [f"sent {counted(delivery.sent, 'span')}"]
    if waiting := delivery.spooled + delivery.pending:
        parts.append(f"{waiting:,} still spooled")
    if delivery.dropped:
        parts.append(f"{delivery.dropped:,} dropped")
    if delivery.error:
        parts.append(delivery.error)
    return Result(name, "ok" if delivery.ok and not delivery.dropped else "FAILED", "; ".join(parts))

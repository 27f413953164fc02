"""`turntrace trust`."""

import click

from turntrace.checks.secrecy import shown_value, without_secrets
from turntrace.cli import user_file
from turntrace.cli.output import note
from turntrace.settings import files
from turntrace.settings.load import resolve
from turntrace.settings.sources import Sources, flattened, key_of
from turntrace.util.printable import safe


def trust(revoke: bool) -> None:
    path = files.project_file()
    if path is None:
        raise click.ClickException(f"there is no {files.FILE_NAME} in this folder or above it")
    if revoke:
        files.trust_record(path).unlink(missing_ok=True)
        click.echo(safe(f"{path} is no longer trusted."))
        return
    content, table = user_file.read(path)
    user_file.write_private(files.trust_record(path), files.fingerprint(content))
    click.echo(safe(f"{path} is trusted until it changes. It sets:"))
    sources = Sources({})
    for name, value in flattened(table):
        if key := key_of(name):
            click.echo(safe(f"  {name} = {without_secrets(shown_value(key, value))}"))
    resolve(sources)
    for problem in sources.problems:
        if safe(path) in problem:
            note(problem)

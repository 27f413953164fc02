"""Changes settings in the user's file, and leaves the rest of it as it was written."""

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import click

from turntrace.settings import files
from turntrace.settings.sources import flattened, key_of
from turntrace.util import private_files

_TABLES = ("langfuse", "otlp")


def saved() -> dict[str, Any]:
    """Return the file's settings by key."""
    return {key: value for name, value in flattened(read(files.user_file())[1]) if (key := key_of(name))}


def save(changes: Mapping[str, Any]) -> None:
    """Write settings to the file. A value of None removes its setting."""
    import tomlkit

    document: Any = tomlkit.parse(read(files.user_file())[0].decode("utf-8-sig"))
    _remove(document, changes)
    for key, value in changes.items():
        if value is None:
            continue
        table, _, name = key.partition("_")
        if table in _TABLES:
            if not isinstance(document.get(table), Mapping):
                document[table] = tomlkit.table()
            document[table][name] = value
        else:
            document[key] = value
    write_private(files.user_file(), tomlkit.dumps(document))


def write_private(path: Path, text: str) -> None:
    """Replace a file in the user's settings folder, all at once and readable by nobody else."""
    private_files.make_folder(path.parent)
    files.user_file().parent.chmod(0o700)
    private_files.write(path.resolve(), text.encode())  # A link into a dotfiles repository stays a link.


def read(path: Path) -> tuple[bytes, dict[str, Any]]:
    """Return a settings file's content, if any, and its table. Fail the command if it is faulty."""
    try:
        content = files.read(path) if path.exists() else b""
        return content, files.parse(content)
    except files.Unreadable as reason:
        raise click.ClickException(f"{path} {reason}; mend or remove it first") from None


def _remove(table: MutableMapping[str, Any], keys: Mapping[str, Any], prefix: str = "") -> None:
    """Remove these settings, under whichever of their names they were written."""
    for name, value in list(table.items()):
        key = key_of(prefix + name)
        if key in keys:
            del table[name]
        elif key is None and isinstance(value, MutableMapping):
            _remove(value, keys, f"{prefix}{name}.")

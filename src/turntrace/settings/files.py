"""The user's settings file, a project's, and the record of which project files are trusted."""

import os
from pathlib import Path
from typing import Any

import platformdirs

FILE_NAME = "turntrace.toml"
MAX_FILE_BYTES = 1 << 20


class Unreadable(Exception):
    """Says why a settings file cannot be used, without quoting it."""


def user_file() -> Path:
    return platformdirs.user_config_path("turntrace", appauthor=False) / FILE_NAME


def default_directory() -> Path:
    return platformdirs.user_state_path("turntrace", appauthor=False)


def project_files() -> list[Path]:
    """Return those in the working directory and above it, nearest first."""
    try:
        here = Path.cwd()
    except OSError:
        return []
    found = (folder / FILE_NAME for folder in (here, *here.parents))
    return [path for path in found if os.path.isfile(path) and path != user_file().resolve()]


def project_file() -> Path | None:
    return next(iter(project_files()), None)


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"cannot be read ({error.strerror})") from None
    if len(content) > MAX_FILE_BYTES:
        raise Unreadable("is larger than 1 MB")
    return content


def parse(content: bytes) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Unreadable("is not saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        fault, _, place = str(error).rpartition(" (at ")
        cause = "text needs straight quotes" if fault == "Invalid value" else fault.lower()
        raise Unreadable(f"is not valid TOML at {place.rstrip(')')} ({cause})") from None


def parse_loosely(content: bytes) -> dict[str, str]:
    """Return the `name = value` lines of a file that `parse` refuses, to find what it restricts."""
    found, table = {}, ""
    for line in content.replace(b"\0", b"").decode("ascii", "ignore").splitlines():
        name, equals, value = line.partition("#")[0].strip().partition("=")
        if equals:
            found[table + name.strip()] = value.strip()
        elif name.startswith("["):
            table = name.strip("[] ") + "."
    return found


def trust_record(path: Path) -> Path:
    return user_file().parent / "trusted" / fingerprint(os.fsencode(path))


def fingerprint(content: bytes) -> str:
    from hashlib import sha256

    return sha256(content).hexdigest()


def is_trusted(path: Path, content: bytes) -> bool:
    try:
        return trust_record(path).read_bytes() == fingerprint(content).encode()
    except OSError:
        return False

"""Finds the telemetry extensions that turntrace replaces, as each would add a second trace."""

import os
import re
from pathlib import Path

from turntrace.adapter import suppress

_PACKAGES = ("@amaster.ai/pi-telemetry", "pi-langfuse", "@telemetry-dev/omp")


def agent_folder(program: str) -> Path:
    """Return where the program keeps the user's settings, extensions and skills."""
    root = Path.home() / (".pi" if program == "pi" else os.environ.get("PI_CONFIG_DIR") or ".omp")
    profile = os.environ.get("OMP_PROFILE", os.environ.get("PI_PROFILE", "")).strip()
    if program == "omp" and profile not in ("", "default"):
        return root / "profiles" / profile / "agent"
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or root / "agent").expanduser()


def advice(program: str, project: Path) -> list[str]:
    """Return a line for each installed extension, saying how to remove it."""
    user = agent_folder(program)
    found = []
    for folder, flag in ((user, ""), (project / f".{program}", " -l")):
        plugins = (folder.parent if folder == user else folder) / "plugins" / "package.json"
        for package in _PACKAGES:
            if source := _source_in(folder / "settings.json", package):
                cure = f"run `pi remove {source}{flag}`" if program == "pi" else f"take it out of {folder}"
            elif _source_in(plugins, package):
                cure = f"run `omp plugin uninstall {package}`"
            elif package != _PACKAGES[2] and (copy := folder / "extensions" / Path(package).name).exists():
                cure = f"delete {copy}"
            else:
                continue
            found.append(f"{package} is still installed and traces each prompt too; to remove it, {cure}")
    return found


def _source_in(file: Path, package: str) -> str | None:
    with suppress(OSError):
        pattern = rf'"((?:[\w:@./~-]*[:/])?{re.escape(package)})(?:@[\w.^~-]*)?/?"'
        if match := re.search(pattern, file.read_text(encoding="utf-8", errors="replace")):
            return match[1]
    return None

"""Runs `pi` and `omp` with the bridge, and installs the bridge permanently."""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from turntrace.pi import omp_export, other_extensions
from turntrace.settings.load import off_switch
from turntrace.settings.sources import Sources
from turntrace.util.programs import become

BRIDGE = Path(__file__).with_name("bridge.js")
_SHIMS = Path(__file__).with_name("shims")
# These start no agent, and must come first on the command line.
_SUBCOMMANDS = {
    "pi": "auth config install list mcp remove uninstall update",
    "omp": """__complete agents auth-broker auth-gateway bench browser-relay cleanse collab commit completions
        compress config dry-balance gallery gc git grep grievances if-bench images install join models plugin
        ps read render say search setup share shell ssh stats tiny-models token ttsr update usage worktree""",
}


def is_pi(command: Sequence[str]) -> bool:
    return bool(command) and _program(command[0]) in _SUBCOMMANDS


def run(command: Sequence[str]) -> int:
    """Start `pi` or `omp` with the bridge loaded, in place of this process."""
    name, *arguments = command
    program = _program(name)
    path = [each for each in os.get_exec_path() if Path(each).parent != _SHIMS]
    executable = shutil.which(name, path=os.pathsep.join(path))
    if executable is None:
        print(f"turntrace: {name} was not found", file=sys.stderr)
        return 127
    env, sources = dict(os.environ), Sources({})
    if not off_switch(sources) and (not arguments or arguments[0] not in _SUBCOMMANDS[program].split()):
        at = int(program == "omp" and arguments[:1] in (["launch"], ["acp"]))
        arguments[at:at] = ["--extension", str(BRIDGE)]
        env["TURNTRACE_PYTHON"] = sys.executable
        if program == "omp":
            env |= omp_export.variables_that_stop_it(sources)
        if os.name == "posix" and shutil.which(program, path=os.pathsep.join(path)):
            # A tool that starts the program by name gets the bridge too.
            env["PATH"] = os.pathsep.join([str(_SHIMS / program), *path])
    return become(executable, [name, *arguments], env)


def setup(program: str, project: bool, remove: bool, skill: Path) -> list[str]:
    """Install the bridge and the skill, or take them away. Returns what to tell the user."""
    folder = Path.cwd() / f".{program}" if project else other_extensions.agent_folder(program)
    extension, skill_copy = folder / "extensions/turntrace.js", folder / "skills/turntrace/SKILL.md"
    if remove:
        present = [path for path in (extension, skill_copy) if path.exists()]
        for path in present:
            path.unlink()
        with suppress(OSError):
            skill_copy.parent.rmdir()
        return [f"Removed {path}" for path in present] or [f"turntrace is not installed in {folder}"]

    # A copy, not an import: the program must still start after this Python environment has gone.
    installed = json.dumps({"python": sys.executable, "place": "project" if project else "user"})
    source = BRIDGE.read_text(encoding="utf-8").replace("INSTALLED = null", f"INSTALLED = {installed}", 1)
    for path, content in ((extension, source.encode()), (skill_copy, skill.read_bytes())):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    lines = [f"Wrote {extension}", f"Wrote {skill_copy}"]
    if project:
        lines.append("The extension names this machine's Python, so keep it out of version control.")
    lines.append(f"{program} is traced from its next start. Type /telemetry in it to check.")
    return lines + other_extensions.advice(program, Path.cwd())


def _program(path: str) -> str:
    return re.sub(r"\.(exe|cmd|bat|ps1)$", "", os.path.basename(path).lower())


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))

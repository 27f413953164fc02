"""Installs Node 22, Bun and the versions of Pi and Oh My Pi under test into `.cache/pi`.

    python integration/pi/programs.py [oldest|pinned|latest]

It needs npm, and micromamba if the machine's Node is older than 22.19. Nothing's install script is run.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache/pi"
PACKAGES = {"pi": "@earendil-works/pi-coding-agent", "omp": "@oh-my-pi/pi-coding-agent", "bun": "bun"}
BUN = "1.5.0"
_RELEASES_TO_TRY = 3
VERSIONS = {
    "oldest": ["pi-0.83.0", "pi-0.85.1", "omp-17.3.5"],
    "pinned": ["pi-1.11.0", "omp-18.2.3"],
    "latest": ["pi-latest", "omp-latest"],
}


def chosen():
    """The programs for the tox environment in use."""
    return VERSIONS.get(os.environ.get("TOX_ENV_NAME", "").removeprefix("pi-"), VERSIONS["pinned"])


def pis():
    return [program for program in chosen() if program.startswith("pi")]


def omps():
    return [program for program in chosen() if program.startswith("omp")]


def sdk_pis():
    """The Python client refuses a Pi older than 0.85.1."""
    return [program for program in pis() if program != "pi-0.83.0"]


@functools.cache
def install(program):
    """The folders to put on the PATH for a program such as `pi-1.11.0`."""
    folders = [_npm_install(program) / ".bin", _node()]
    if program.startswith("omp"):
        folders.append(next(_npm_install(f"bun-{BUN}").glob("@oven/*/bin")))
    return folders


def _node():
    own = CACHE / "node/bin"
    if not (own / "node").exists():
        if found := shutil.which("node"):
            version = subprocess.check_output([found, "-p", "process.versions.node"], text=True)
            if tuple(map(int, version.split(".")[:2])) >= (22, 19):
                return Path(found).parent
        create = [
            "micromamba",
            "create",
            "--quiet",
            "--yes",
            "-c",
            "conda-forge",
            "-p",
            own.parent,
            "nodejs=22",
        ]
        subprocess.run(create, check=True)
    return own


def _npm_install(program):
    name, _, version = program.partition("-")
    folder = CACHE / program
    if version == "latest":
        _install_newest(PACKAGES[name], folder)
    elif not (folder / "package-lock.json").exists():  # npm writes it last.
        _npm("install", "--prefix", folder, f"{PACKAGES[name]}@{version}")
    return folder / "node_modules"


def _install_newest(package, folder):
    """Oh My Pi pins a dozen packages to its own version, and a registry may not have them all yet."""
    releases = [each for each in json.loads(_npm("view", package, "versions", "--json")) if "-" not in each]
    for version in releases[::-1][:_RELEASES_TO_TRY]:
        try:
            _npm("install", "--prefix", folder, f"{package}@{version}")
        except subprocess.CalledProcessError as error:
            if "ETARGET" not in error.stderr:
                raise
            warnings.warn(f"{package} {version} is not tested: a dependency is missing", stacklevel=1)
        else:
            return
    raise RuntimeError(f"the registry lacks dependencies of the newest releases of {package}")


def _npm(*arguments):
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    done = subprocess.run(
        ["npm", *arguments, *options],
        env=os.environ | {"PATH": f"{_node()}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    print(done.stderr, end="", file=sys.stderr)
    done.check_returncode()
    return done.stdout


if __name__ == "__main__":
    for each in VERSIONS[sys.argv[1]] if sys.argv[1:] else chosen():
        print(each, os.pathsep.join(map(str, install(each))))

"""A venv for each set of packages, kept under `.cache/benchmarks`."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "benchmarks"
# Peers cap these differently, so each takes its own. Everything else that the SDKs need is the same for all.
_PEERS_CHOICE = re.compile(r"opentelemetry-|protobuf=|googleapis-common-protos=|wrapt=|importlib-metadata=")


def venv_for(subject, workload):
    """The venv's folder. A peer's holds only the instrumentors that the workload needs."""
    parts = workload.peers[subject.name] if subject.role == "peer" and not subject.starter else ()
    label = {"bare": "bare", "ours": "turntrace"}.get(subject.role, subject.name)
    # An SDK may cap OpenTelemetry, so the workload's pins win over the subject's.
    own = {part.partition("==")[0] for part in parts}
    common = (each for each in subject.requirements if each.partition("==")[0] not in own)
    return _venv(label, workload.python, workload.requirements, (*common, *parts))


@cache
def _venv(label, python, sdks, packages):
    with _exclusively():
        pins = _pins(python, sdks)
        venv = CACHE / f"{label}-{_digest(pins.read_text(), packages, python, ROOT)}"
        install = ("pip", "install", "--python", venv, "--override", pins, "-r", pins, *packages)
        if not (venv / "ready").exists():
            print(f"installing {label}", file=sys.stderr)
            _uv("venv", "--clear", "--python", python, venv)
            _uv(*install)
            (site_packages(venv) / "benchmarks.pth").write_text(f"{ROOT}\nimport benchmarks.child.boot\n")
            (venv / "ready").touch()
        if label == "turntrace" and (venv / "ready").read_text() != (checkout := _checkout_digest()):
            _uv(*install, "--reinstall-package", "turntrace", _wheel(checkout))
            package = site_packages(venv) / "turntrace"
            subprocess.run([venv / "bin/python", "-m", "compileall", "-q", package], check=False)
            shutil.rmtree(venv / "primed", ignore_errors=True)  # A new version looks its prices up again.
            (venv / "ready").write_text(checkout)
    return venv


def site_packages(venv):
    return next(venv.glob("lib/python*/site-packages"))


def _pins(python, sdks):
    """A file that pins the SDKs and all that they need. It overrides any cap that a peer puts on them."""
    pins = CACHE / f"pins-{_digest(sdks, python)}.txt"
    if not pins.exists():
        options = ("--no-header", "--no-annotate", "--python", python)
        resolved = _uv("pip", "compile", *options, "-", text="\n".join(sdks))
        pins.write_text("".join(each for each in resolved.splitlines(True) if not _PEERS_CHOICE.match(each)))
    return pins


@cache
def _wheel(checkout):
    folder = CACHE / f"wheel-{checkout}"
    _uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@cache
def _checkout_digest():
    files = [ROOT / "pyproject.toml", *sorted((ROOT / "src").rglob("*"))]
    return _digest([(each, each.read_bytes()) for each in files if each.is_file() and each.suffix != ".pyc"])


def _digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()[:10]


def _uv(*arguments, text=None):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if uv is None:
        sys.exit("The benchmarks need uv: pip install uv")
    done = subprocess.run(
        [uv, "--quiet", *arguments], input=text, stdout=subprocess.PIPE, text=True, cwd=CACHE
    )
    if done.returncode:
        sys.exit(f"uv {' '.join(map(str, arguments))} failed")
    return done.stdout


@contextmanager
def _exclusively():
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield

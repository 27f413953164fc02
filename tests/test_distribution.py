"""What a user gets from the sdist, and from the wheel that is built from it."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(target, project, into):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", into]
    subprocess.run(command, cwd=project, check=True)
    [built] = into.iterdir()
    return built


def test_a_wheel_built_from_the_sdist_has_the_start_up_hooks_and_data_files(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    [source] = (tmp_path / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, tmp_path / "wheel")) as wheel:
        modes = {entry.filename: entry.external_attr >> 16 for entry in wheel.infolist()}

    shims = {"turntrace/pi/shims/pi/pi", "turntrace/pi/shims/omp/omp"}
    page = {f"turntrace/viewer/static/{path.name}" for path in ROOT.glob("src/turntrace/viewer/static/*")}
    assert {name for name in modes if not name.endswith(".py") and ".dist-info/" not in name} == {
        "turntrace.pth",
        "turntrace.start",
        "turntrace/py.typed",
        "turntrace/pi/bridge.js",
        "turntrace/cli/SKILL.md",
        *shims,
        *page,
    }
    assert all(modes[shim] & 0o100 for shim in shims)
    modules = {path.relative_to(ROOT / "src").as_posix() for path in (ROOT / "src").rglob("*.py")}
    assert {name for name in modes if name.endswith(".py")} == modules

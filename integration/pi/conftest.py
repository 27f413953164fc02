import pytest

from integration.pi import programs
from integration.pi.hosts import Host

# Before any test has its scratch home, as npm and micromamba read the user's settings.
for program in programs.chosen():
    programs.install(program)


@pytest.fixture
def host(request, tmp_path, model, otlp):
    """Parametrised with a program, such as `pi-1.11.0`."""
    with Host(tmp_path, request.param, model, otlp) as made:
        yield made

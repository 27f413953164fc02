name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  pinned:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.12
            3.11
      # One test makes a process the first of its own PID namespace.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The jobs suite installs Temporal's server with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  ends:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        end: [oldest, latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.12
            3.11
      # The Claude Agent SDK's suite runs in a network namespace of its own.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/install-redis && scripts/install-netns
      - run: pip install tox tox-uv
      - run: tox run-parallel --parallel 2 --parallel-no-spinner -f ${{ matrix.end }}

  between:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.12
            3.11
      # The Claude Agent SDK's suite runs in a network namespace of its own.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/install-netns
      - run: pip install packaging uv
      - run: python scripts/between_versions.py

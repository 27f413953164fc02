"""Passes RPC commands from stdin through `PiClient`, and prints its responses and events."""

import argparse
import json
import sys

from pi_agent import PiClient

parser = argparse.ArgumentParser()
for option in ("--provider", "--model", "--session"):
    parser.add_argument(option)
options, rest = parser.parse_known_args()


def show(record):
    sys.stdout.write(json.dumps(record) + "\n")
    sys.stdout.flush()


with PiClient(**vars(options), extra_args=rest, allow_unknown_version=True) as client:
    client.on_event(lambda event: show(event.raw))
    for line in sys.stdin:
        fields = json.loads(line)
        show(client.request(fields.pop("type"), **fields))

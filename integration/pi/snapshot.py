"""What the Pi suite's snapshots leave out, and where they are kept."""

import re
from pathlib import Path

from tests.support.snapshots import Snapshot

# The hosts' prompts name folders and the machine. So cuts and estimates of tokens vary.
UNREAD = r"gen_ai\.system_instructions|gen_ai\.tool\.definitions|turntrace\.raw\..*|.*tokens_before"


def new_snapshot(host):
    return Snapshot(
        {re.escape(str(host.cwd.parent)): "<scratch>", r"Wall time: [\d.]+": "Wall time:"}, UNREAD
    )


def check(snapshot, name):
    snapshot.check(Path(__file__).with_name("snapshots") / f"{name}.txt")

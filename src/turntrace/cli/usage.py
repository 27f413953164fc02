"""`turntrace usage`."""

import csv
import re
import sys
from itertools import chain
from typing import Any

from rich.text import Text

from turntrace.cli.output import note, print_json_list, with_progress
from turntrace.cli.price_list import PriceList, UnpricedModels
from turntrace.cli.stored import UserStore
from turntrace.render.text import new_console
from turntrace.render.usage import draw_usage
from turntrace.store.groups import Group, Groups, group_by
from turntrace.store.index import Filter
from turntrace.util.printable import safe

# In many countries a spreadsheet also starts a cell after a semicolon.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@＝＋－＠])')


def report(by: list[str], since: int | None, whole: bool, as_json: bool, as_csv: bool, **labels: Any) -> None:
    store, keep = UserStore(since or 0), Filter(since_ns=since or 0, **labels)
    rows = chain.from_iterable(rows for _, rows in store.rows(with_progress(store.segments, "Reading")))
    unpriced = UnpricedModels()
    groups = group_by(by, unpriced.noted(rows, keep), keep)
    if not groups:
        kind = "tool" if "tool" in by else "model"
        which = " that match" if any(labels.values()) else " for that time" if since else ""
        note(store.why_nothing("no call can be read", f"no {kind} calls are stored{which}"))
    if as_json:
        print_json_list(
            {"key": key if key[1:] else key[0], **dict(zip(by, key, strict=True)), **group.as_json()}
            for key, group in groups.items()
        )
    elif as_csv:
        _print_csv(by, groups)
    elif groups:
        console = new_console()
        draw_usage(console, by, groups, whole)
        if "tool" not in by:
            console.print(
                Text("\n".join(["", *map(safe, PriceList.installed(unpriced.names()).lines())]), "dim")
            )
    if groups:
        store.say_what_is_missing()


def _print_csv(by: list[str], groups: Groups) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*by, *Group().as_json()])
    for key, group in groups.items():
        # The quote mark keeps a spreadsheet from running a name as a formula.
        names = (_FORMULA_START.sub("'", safe(name or "")) for name in key)
        writer.writerow([*names, *group.as_json().values()])

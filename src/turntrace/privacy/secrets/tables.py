"""Secrets in a column of a table, CSV file or SQL result, under a heading such as `password`."""

from collections.abc import Generator

from turntrace.privacy.patterns import REDACTED, compiled
from turntrace.privacy.secrets.names import is_secret, secrecy_of

MAX_HEADING_BYTES = 200
_HEADINGS = rb"(?:(?:[ \"*#]*+\w*+(?:[ .-]\w++){0,2}+[ \"*]*+)([|\t,]|\r?$))++"  # id,user,password
_ROW = rb"\n(?:[-+|=: ]++\r?\n)?([^\r\n]++)\r?"  # Perhaps after a rule: |---|---|


def find_columns(data: bytes, position: int) -> Generator[tuple[int, int, bytes] | None, None, int]:
    """Yield the secret cells of a table, if `position` is in its headings. Return where it ends."""
    start = data.rfind(b"\n", max(0, position - MAX_HEADING_BYTES), position) + 1
    end = data.find(b"\n", position, start + MAX_HEADING_BYTES)
    line = data[start:end] if end >= 0 else b""
    bar = next(filter(line.strip().count, (b"|", b"\t", b",")), None)
    if bar is None or b", " in line or line.endswith(b",") or not compiled(_HEADINGS).fullmatch(line):
        return 0
    columns = [secrecy_of(cell.strip(b' "*\r')) for cell in line.split(bar)]
    while any(columns) and (row := compiled(_ROW).match(data, end)) and row[1].count(bar) == line.count(bar):
        start, end = row.start(1), row.end()
        for secrecy, cell in zip(columns, row[1].split(bar), strict=True):
            value = cell.strip(b' "`')
            at, start = start + cell.find(value), start + len(cell) + 1
            is_found = b" " not in value and is_secret(secrecy, value[:96])
            yield (at, at + len(value), REDACTED) if is_found else None
    return end

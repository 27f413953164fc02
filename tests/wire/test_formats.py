import pytest

from turntrace import wire
from turntrace.wire.formats import FORMATS, api_for, fetched_api_for


@pytest.mark.parametrize("row", FORMATS.values(), ids=FORMATS)
def test_each_row_has_a_parser_and_routes_that_no_other_row_hides(row):
    for ending, contains in row.routes.items():
        assert api_for(f"{contains}/{ending}") == api_for(f"{contains}/{ending}/") == row.name
    if fetch := row.fetch:
        assert fetched_api_for(f"{fetch.path_contains}{fetch.collection}/{fetch.id_prefixes[0]}1") == row.name
    assert row.last_event_byte in row.last_event
    assert wire.read_request(row.name, "/", b"{}") is None
    assert wire.reply_reader(row.name, "", 200, True).finish().usage is None

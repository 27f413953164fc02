from turntrace.pi.sessions import count_prompts, messages_in, read_entries


def entry(role, written_ms, stored_second, **fields):
    message = {"role": role, "timestamp": written_ms, **fields}
    return {"timestamp": f"1970-01-01T00:00:{stored_second:02}.000Z", "message": message}


def test_queued_messages_are_not_counted_as_prompts():
    entries = [
        *(entry("user", 1000, 1), entry("assistant", 1000, 5)),
        *(entry("user", 3000, 5), entry("assistant", 5000, 6)),
        *(entry("user", 7000, 7, steering=True), entry("user", 9000, 9), {"type": "compaction"}),
    ]
    assert count_prompts(entries) == 2


def test_the_conversation_follows_the_branch_and_its_compaction():
    def said(name, parent):
        return {"id": name, "parentId": parent, "message": {"role": "user", "content": name}}

    compaction = {
        "type": "compaction",
        "id": "c",
        "parentId": "kept",
        "firstKeptEntryId": "kept",
        "summary": "S",
    }
    entries = [said("old", None), said("kept", "old"), said("aside", "kept"), compaction, said("new", "c")]
    assert [each.get("content") or each["summary"] for each in messages_in(entries)] == ["S", "kept", "new"]


def test_a_missing_or_damaged_file_gives_what_it_can(tmp_path):
    (tmp_path / "session.jsonl").write_text('{"id": "a"}\r\n{"id": \n')
    assert read_entries(str(tmp_path / "session.jsonl")) == [{"id": "a"}]
    assert read_entries(str(tmp_path / "absent")) == read_entries(None) == []

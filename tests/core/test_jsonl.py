import json

from skillwinnow.core.jsonl import JsonlAppender, decode_valid_lines


def test_append_line_creates_private_file(tmp_path):
    path = tmp_path / "log.jsonl"
    with JsonlAppender(path) as appender:
        appender.append_line(b"1")
        appender.append_line(b"2")
    assert path.read_bytes() == b"1\n2\n"
    assert path.stat().st_mode & 0o777 == 0o600


def test_truncated_line_does_not_corrupt_next_line(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b'{"id": 1}\n{"id"')
    with JsonlAppender(path) as appender:
        appender.append_line(b'{"id": 3}')
    entries = decode_valid_lines(path.read_bytes().splitlines(), json.loads)
    assert list(entries) == [{"id": 1}, {"id": 3}]

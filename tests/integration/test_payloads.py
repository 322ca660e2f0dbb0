"""A payload that is refused gets the real cause."""

import pytest


@pytest.fixture
def host(cluster):
    return cluster.daemons("a", security="closed")[0]


def refusal(host, **payload):
    call = host.cli("exchange", "--json", job="job", rank=0, size=1, **payload)
    return call.failure(2, "bad_json")["message"]


def test_a_number_that_no_parser_reads_is_not_called_bad_syntax(host):
    assert refusal(host, data='{"a": 1e400}') == (
        "--data, at byte 6: the number 1e400 is too large for a 64-bit float, so other parsers "
        "would refuse it; write it as a string"
    )


@pytest.mark.parametrize(
    "line, cause",
    [
        ('"loss": NaN', "not valid JSON: JSON has no NaN or Infinity"),
        ('"loss": -Infinity', "not valid JSON: JSON has no NaN or Infinity"),
        ('"qp": 7 // the first', "not valid JSON: JSON has no comments"),
        ('# the first\n"qp": 7', "not valid JSON: JSON has no comments"),
        ("'qp': 7", "not valid JSON: JSON has no single quotes"),
        ('"qp": 1e400', "the number 1e400 is too large for a 64-bit float"),
    ],
)
def test_a_file_gets_the_line_and_the_cause(host, line, cause):
    path = host.folder / "payload.json"
    path.write_text(f"{{\n{line}\n}}\n")
    assert refusal(host, data_file=path).startswith(f"{path}:2: {cause}")


def test_a_file_keeps_its_numbers_and_escapes(host):
    path = host.folder / "payload.json"
    path.write_text('{ "\\u0061" : [ 1.10 , 18446744073709551616 ] }\r\n', encoding="utf-32-be")
    call = host.cli("exchange", job="job", rank=0, size=1, data_file=path)
    assert '{"\\u0061":[1.10,18446744073709551616]}' in call.expect(0).out

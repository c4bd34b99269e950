import json
import logging

from framework.service.logs import JsonLines, PlainLines

RECORD = logging.makeLogRecord(
    {"msg": "no answer from http://me:sword@fish@host/x\n\x1b[2J", "levelname": "ERROR", "job": "a"}
)


def test_a_json_line_names_its_job_and_hides_a_password_in_an_address():
    fields = json.loads(JsonLines().format(RECORD))
    assert (fields["level"], fields["job"]) == ("error", "a")
    assert fields["message"] == "no answer from http://me:***@host/x\n\x1b[2J"


def test_a_plain_line_cannot_steer_the_terminal():
    assert PlainLines().format(RECORD).endswith("http://me:***@host/x  [2J (job a)")

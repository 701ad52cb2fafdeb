import datetime
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.tools.calendar import CALENDAR, date_in_url
from toolformer_jax.tools.tool import Context, Document

from conftest import read_jsonl


@given(st.dates(datetime.date(1000, 1, 1)))
def test_the_format_of_the_paper(day):
    assert CALENDAR.run("", Context(day)).result == f"Today is {day:%A, %B} {day.day}, {day.year}."


def test_a_document_without_a_date_is_not_given_todays():
    assert CALENDAR.run("").result == ""
    assert not CALENDAR.selects(Document("Friday", [6], Context()), random.Random(0))


@pytest.mark.parametrize(
    "path",
    [
        *("2019/05/03/story", "2019/5/3", "news/2019-05-03-story", "a_2019_05_03.html", "2019/may/03/story"),
        *("story-3-may-2019", "may-3rd-2019/", "20190503/story", "2019/0503/story", "?day=2019-05-03"),
    ],
)
def test_dates_in_urls(path):
    assert date_in_url(f"https://example.org/{path}") == datetime.date(2019, 5, 3)


@pytest.mark.parametrize(
    "path",
    [
        "2019/05/story",
        "2019/05/10-best-films",
        "03-05-2019",
        "2019/02/30/",
        "id/920190503",
        "201905031",
        "2019/05/12.html",
    ],
)
def test_what_is_no_date_or_is_ambiguous(path):
    assert date_in_url(f"https://example.org/{path}") is None


def test_dates_agree_with_those_that_news_pages_state(data_dir):
    records = read_jsonl(Path(data_dir) / "urls/news_dates.jsonl")
    stated = [datetime.date(*map(int, record["publish_date"].split("/"))) for record in records]
    found = [(day, date_in_url(record["url"])) for day, record in zip(stated, records, strict=True)]
    errors = [abs((day - ours).days) for day, ours in found if ours]
    assert len(errors) >= 0.95 * len(records)
    assert not any(errors)

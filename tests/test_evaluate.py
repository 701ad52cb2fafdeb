"""Each task's format, prompt and scoring."""

import calendar
import collections
import dataclasses
import datetime
import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.agent.completion import Generation
from toolformer_jax.cli import main
from toolformer_jax.evaluate import metrics, problems, tasks
from toolformer_jax.evaluate.problems import Task

from conftest import write_jsonl
from samples import write_benchmarks

CLOZE = "Please complete the following text so that it is factually correct: "
ASK = "Answer the following question: "
READ = (
    "Your task is to answer a question based on the following paragraph: The mill was built in 1820. "
    "Now answer the following question in English: Wann?"
)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return str(write_benchmarks(tmp_path_factory.mktemp("benchmarks")))


@pytest.mark.parametrize(
    ("name", "prompt", "answers", "skipped", "words", "off"),
    [
        ("lama_squad", CLOZE + "The mill grinds", ("corn",), 1, 5, {"WikiSearch"}),
        ("lama_google_re", CLOZE + "Ada Lind (born", ("1901",), 0, 5, {"WikiSearch"}),
        ("lama_trex", CLOZE + "Ada Lind was born in", ("Oslo",), 1, 5, {"WikiSearch"}),
        ("asdiv", "Ada has 9. How many? The answer is", (1200,), 4, None, set()),
        ("svamp", "Ada has 2. How many? The answer is", (2,), 0, None, set()),
        ("mawps", "Ada has 3. How many? The answer is", (3,), 1, None, set()),
        ("webquestions", ASK + "who ran the mill?", ('Ada "Mill" (Lind)', "Bo"), 0, 20, {"QA"}),
        ("nq", ASK + "when was the mill built?", ("1820", "May 1820"), 0, 20, {"QA"}),
        ("triviaqa", ASK + "Which grain?", ("Corn", "Maize"), 0, 20, {"QA"}),
        ("mlqa_de", READ, ("1820",), 0, 10, set()),
        ("templama", CLOZE + "Ada Lind plays for", ("Mill FC", "Norway"), 1, 5, set()),
    ],
)
def test_each_published_format(name, prompt, answers, skipped, words, off, samples):
    task = api.load_task(name, None, samples)
    assert [(problem.prompt, problem.answers) for problem in task.problems] == [(prompt, answers)]
    assert (task.skipped, *task.protocol[:3]) == (skipped, words, off, False)


@pytest.mark.parametrize(
    ("name", "path", "records", "kept"),
    [
        ("lama_squad", None, 305, None),
        ("lama_google_re", None, 900, 900),
        ("lama_trex", None, 1400, 23 * 50),  # Five of the 28 templates go on after their blank.
        ("asdiv", None, 2305, 2084),
        ("mawps", None, 2373, 2373),
        ("webquestions", None, 2032, 2032),
        ("nq", None, 3610, 3610),
        ("triviaqa", "triviaqa/triviaqa_sample.json", 1, 1),
        ("triviaqa", "triviaqa/triviaqa_sm_sub.jsonl", 1000, 1000),
        ("mlqa_hi", "mlqa/dev/dev-context-en-question-hi.json", 507, 507),
        ("templama", "templama/val.json", 2000, None),
    ],
)
def test_the_real_files(name, path, records, kept, data_dir):
    task = api.load_task(name, path, data_dir)
    assert len(task.problems) + task.skipped == records
    assert len(task.problems) == (kept or len(task.problems))
    assert not any(re.search(r"\[(MASK|X|Y)\]|_X_|\nAnswer:", problem.prompt) for problem in task.problems)


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("mlqa_es", "mlqa/test/test-context-en-question-de.json", "name has context-en-question-es"),
        ("mlqa_es", "mlqa/test", "takes one file"),
        ("nq", "templama/test.json", r"test.json:1: no field 'question'"),
        ("svmap", "svamp/SVAMP.json", "did you mean 'svamp'"),
        ("svmap", None, "did you mean 'svamp'"),
        ("../mine", "svamp/SVAMP.json", "only letters"),
        ("dateset", "svamp/SVAMP.json", "takes no file"),
        ("held_out", None, "corpus.held_out"),
    ],
)
def test_the_wrong_data_is_refused(name, path, message, samples):
    with pytest.raises(api.UserError, match=message):
        api.load_task(name, path, samples)


def test_your_own_task_is_the_same_in_a_table(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"prompt": "1 km is ", "answer": 1000}])
    (tmp_path / "a.csv").write_text('Prompt,Answer\n1 km is,"1,000"\n')
    task = api.load_task("units", str(path))
    assert task == api.load_task("units", str(tmp_path / "a.csv"))
    assert (task.problems[0].prompt, task.problems[0].answers, task.protocol.words) == (
        "1 km is",
        (1000,),
        None,
    )
    write_jsonl(
        path, [{"prompt": "A", "answer": 1972}, {"prompt": "B", "answers": ["x"], "date": "2020-11-20"}]
    )
    task = api.load_task("units", str(path))
    assert ([p.answers for p in task.problems], task.protocol.words) == ([("1972",), ("x",)], 20)
    assert task.problems[1].date == datetime.date(2020, 11, 20)
    (tmp_path / "a.csv").write_text("prompt;answer\nHalf of 5 is;2,5\n")
    with pytest.raises(api.UserError, match=r"a\.csv:2: write the answer '2,5' as"):
        api.load_task("units", str(tmp_path / "a.csv"))
    write_jsonl(path, [{"prompt": "A", "answer": 1}, {"prompt": "B", "answer": None}])
    with pytest.raises(api.UserError, match=r"a\.jsonl:2: needs a prompt"):
        api.load_task("units", str(path))


def own_task(folder, *records, **options):
    return api.load_task("own", write_jsonl(folder / "own.jsonl", records), **options)


def is_right(task, output):
    return metrics.judge(output, task.problems[0], task.protocol)[1]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        (0.004, ["0.004", "0.0041", "4e-3", "4 x 10^-3"], ["0", "0.009", "0.005"]),
        ("0.0040", ["0.004"], ["0.0041"]),
        ("2e-5", ["2e-05", "0.00002"], ["0", "2"]),
        (0.1 + 0.2, ["0.3"], ["0.31"]),
        (-40, ["-$40", "−40", "$-40", "–40 degrees"], ["40", "3-40"]),
        (3, ["3.", "3.0 cups", "1 + 2 = 3", "3, or 4", "6/2"], ["3/4", "3.4", "3:30", "3,5", "3 million"]),
        (0.75, ["3/4", ".75"], ["3", "0.7"]),
        ("1/3", ["0.33", "2/6"], ["1", "0.3"]),
        (1.5, ["1 1/2 cups"], ["1"]),
        (12345678901234567, ["12,345,678,901,234,567"], ["12345678901234568", "9" * 5000, "1e999"]),
        ("-5 °C", ["-5 °C", "−5°C", "-5", "-5 degrees"], ["5 °C", "-5 °F"]),
        ("-214 in", ["-214 inches"], ["214 in all", "-214 cm"]),
        ("$5.50", ["$5.5", "5.50 dollars"], ["€5.50", "$5.54"]),
        ("25%", ["25 percent", "25.0%"], ["-25%", "250%"]),
        ("19.31 km", ["19.31 kilometres", "19.312 in all"], ["19.31 miles", "about 12 km"]),
        ("１２．５\u00a0km", ["12.5 km", "１２．５"], ["12"]),
        ("3 pm", ["3 PM"], ["3 am"]),
        ("5 May", ["on 5 May"], ["5 June", "-5 May"]),
        ("C++", ["c++."], ["C#", "C"]),
        ("AB-", ["AB-."], ["AB+", "AB"]),
        ("A", ["A", "(a)", "It is A.", "A is right", "A) Dog"], ["It is a dog", "A dog", "B, not A", "A+"]),
        ("B", ["I think it is a clear B", "b."], ["Bo"]),
        ("A-1042", ["order A-1042"], ["B-1042"]),
        ("<", ["< 3"], ["> 3", "<= 3"]),
        (["5", "five"], ["five", "5.0"], ["-5"]),
    ],
)
@pytest.mark.parametrize("other", [7, "N/A"])
def test_each_answer_of_your_own_is_scored_by_its_kind(answer, right, wrong, other, tmp_path):
    task = own_task(tmp_path, {"question": "Q?", "answer": answer}, {"prompt": "P", "answer": other})
    assert [output for output in right + wrong if is_right(task, f" {output}")] == right


@given(st.integers(-(10**9), 10**9), st.integers(0, 8), st.sampled_from(["{:f}", "{:,f}", "{:e}", "${:f}"]))
def test_a_number_is_right_in_any_spelling_and_its_neighbours_are_wrong(digits, decimals, spelling):
    answer, step = Decimal(digits).scaleb(-decimals), Decimal(1).scaleb(-decimals)
    task = Task("t", [problems.Problem("", (f"{answer:f}",))], protocol=problems.Protocol(own=True))
    verdicts = [is_right(task, spelling.format(answer + n * step)) for n in (-1, 0, 1)]
    assert verdicts == [False, True, False]


def test_the_tolerance_can_be_set_for_a_problem_or_a_task(tmp_path):
    assert is_right(own_task(tmp_path, {"prompt": "P", "answer": 19.3}, tolerance=0.1), " 19.4")
    exact = own_task(tmp_path, {"prompt": "P", "answer": 19.3, "tolerance": 0}, tolerance=0.1)
    assert not is_right(exact, " 19.301")
    with pytest.raises(api.UserError, match=r"own\.jsonl:1: tolerance"):
        own_task(tmp_path, {"prompt": "P", "answer": 1, "tolerance": -1})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("prompt;answer\nP;1,609", "ambiguous.*write 1609 or 1.609"),
        ("prompt;answer\nP;1,609 km", "ambiguous"),
        ("prompt,answer\nP,(40)", "write the answer"),
        ('prompt,answer\nP,"0,004"', "write the answer"),
    ],
)
def test_an_ambiguous_number_is_refused(table, message, tmp_path):
    (tmp_path / "a.csv").write_text(table)
    with pytest.raises(api.UserError, match=rf"a\.csv:2: .*{message}"):
        api.load_task("own", tmp_path / "a.csv")


def test_google_re_drops_the_facts_that_most_judges_denied(tmp_path):
    fact = {"pred": "/people/person/date_of_birth", "sub_label": "Ada"}
    votes = {"1": ["yes", "no"], "2": ["yes", "no", "skip"], "3": []}
    facts = [fact | {"obj_label": n, "judgments": [{"judgment": v} for v in votes[n]]} for n in votes]
    task = api.load_task("lama_google_re", write_jsonl(tmp_path / "a.jsonl", facts))
    assert (sorted(p.answers for p in task.problems), task.skipped) == ([("1",), ("3",)], 1)


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("a.json", "a.json"),
        ("a.items.jsonl", "a.json"),
        ("d/a.json", "d/a.json"),
        ("a.json", "m/config.json"),
    ],
)
def test_the_command_writes_over_no_input(data, output, tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    for folder in "dm":
        (tmp_path / folder).mkdir()
    (tmp_path / "m/config.json").write_text("{}")
    write_jsonl(tmp_path / data, [{"prompt": "P", "answer": 1}])
    options = ["--task", "own", "--data", data.partition("/")[0], "--output", output]
    assert "could destroy the input" in refused("evaluate", "--model", "m", *options)


@pytest.mark.parametrize(
    ("output", "answer", "right"),
    [
        (" one two three four Paris.", "Paris", True),
        (" one two three four five Paris", "Paris", False),
        (' one , two - three\n\nfour "PARIS"', "Paris", True),
        (" Parisian", "Paris", False),
        (" Sao Paulo's", "São Paulo", True),
        (" Beatles", "The Beatles", True),
        (" New and York", "New York", False),
        (" the 14th", "14", True),
        (" 2014 or 3.14", "14", False),
        (" 1,200", "1200", True),
        (" vitamin B", "A", False),
        (" anything", "?", False),
        (" ['QA(Is it Paris?) -> Paris] Rome", "Paris", False),
    ],
)
def test_an_answer_counts_within_the_first_words(output, answer, right):
    assert metrics.holds_answer(" ".join(metrics.first_words(output, 5)), [answer]) == right


@given(st.text("ab .\n", max_size=30), st.integers(1, 4))
def test_stopping_early_changes_no_word(output, count):
    end = next((n for n in range(len(output)) if metrics.has_words(count, output[:n])), len(output))
    assert metrics.first_words(output[:end], count) == metrics.first_words(output, count)


@pytest.mark.parametrize(
    ("output", "number"),
    [
        (" 1,260 apples.", 1260),
        (" $3.50, not 4", 3.5),
        (" 5+3=8 or 9", 8),
        (" -4", -4),
        (" -$40", -40),
        (" −2e-05", -2e-5),
        (" 3/4", 3),
        (" B-52", 52),
        (" many", None),
        (" ['Calculator(7 + 1) -> 9] 8.", 8),
        (" [12]", 12),
    ],
)
def test_the_predicted_number(output, number):
    assert metrics.predicted_number(output) == number


def test_answers_count_to_two_decimals():
    assert metrics.is_correct(0.33, 1 / 3)
    assert not metrics.is_correct(0.3, 1 / 3)
    assert not metrics.is_correct(0, 0.004)
    assert not metrics.is_answered(" 3.")
    assert metrics.is_answered(" 3.5 cups.")
    assert metrics.is_answered(" 3. He")


@pytest.mark.parametrize(("successes", "n"), [(0, 200), (1, 3), (75, 500), (10, 10)])
def test_intervals_match_scipy(successes, n):
    from scipy.stats import binomtest

    expected = binomtest(successes, n).proportion_ci(method="wilson")
    assert metrics.wilson_interval(successes, n) == pytest.approx(tuple(expected), abs=1e-6)


def test_dateset_has_the_papers_sizes_and_right_answers():
    """Each answer is worked out again from the question's own words."""
    task, kinds = api.load_task("dateset"), collections.Counter()
    assert task == api.load_task("dateset") != api.load_task("dateset", seed=1)
    assert len({problem.date for problem in task.problems}) == 500
    for problem in task.problems:
        kind, answer = solve(problem.prompt.removeprefix(ASK), problem.date)
        kinds[kind] += 1
        assert problem.answers == (str(answer),), problem
    assert [kinds[kind] for kind in range(1, 8)] == [400, 800, 800, 400, 4000, 1800, 1200]


def solve(text, today):
    def months_on(date, count):
        first = (np.datetime64(date, "M") + count).astype("datetime64[D]").item()
        return first.replace(day=min(date.day, calendar.monthrange(first.year, first.month)[1]))

    def attribute(date):
        if "day of the month" in text:
            return date.day
        return date.strftime("%A" if "day of the week" in text else "%B" if "What month" in text else "%Y")

    if written := re.search(r"\w+ \d+, \d{4}", text):
        date = datetime.datetime.strptime(written[0], "%B %d, %Y").date()
        assert (date < today) == (" was " in text)
        return (1, abs((date - today).days)) if text.startswith("How") else (4, attribute(date))
    if span := re.search(r"(\d+) (day|week|month|year)", text):
        count = -int(span[1]) if " ago" in text else int(span[1])
        if span[2] in ("month", "year"):
            return 2, attribute(months_on(today, count * {"month": 1, "year": 12}[span[2]]))
        return 2 + (count > 0), attribute(today + datetime.timedelta(**{f"{span[2]}s": count}))
    if "this year" not in text:
        days = ("tomorrow" in text) - ("yesterday" in text)
        return 5, attribute(
            today + datetime.timedelta(days * (2 if "the day " in text.split(" it ")[1] else 1))
        )
    fixed = {"New Year": (1, 1), "Independence": (7, 4), "Veterans": (11, 11), "Christmas": (12, 25)}
    moving = {"King": (1, 2), "Washington": (2, 2), "Memorial": (6, -1), "Labor": (9, 0), "Columbus": (10, 1)}
    holidays = {name: datetime.date(today.year, *day) for name, day in fixed.items()} | {
        name: np.busday_offset(
            f"{today.year}-{month:02}", n, "forward", "Thu" if month == 11 else "Mon"
        ).item()
        for name, (month, n) in (moving | {"Thanksgiving": (11, 3)}).items()
    }
    [date] = [date for name, date in holidays.items() if name in text]
    assert (date < today) == (" was " in text)
    if text.startswith("What"):
        return 6, attribute(date)
    start, end = sorted([date, today])
    months = sum(months_on(start, n) <= end for n in range(1, 13))
    days = (end - start).days
    return 7, {"days": days, "weeks": days // 7, "months": months, "years": 0}[text.split()[2]]


@dataclasses.dataclass(frozen=True)
class Scripted(api.Agent):
    """Answers each prompt with the tool, result and text that its last word lists."""

    def as_completed(self, prompts, contexts):
        self.model.seen = self, prompts, contexts
        for i, prompt in reversed(list(enumerate(prompts))):
            tool, result, text = prompt.split()[-1].split(",")
            calls = [api.Call(0, tool, "", result)] if tool else []
            faults = ("failed",) if tool and not result else ()
            yield i, Generation(f"{''.join(map(str, calls))} {text}", f" {text}", calls, faults)


def test_the_summary_counts_each_tool_and_scores_without_the_calls(gptj):
    day = datetime.date(2020, 11, 20)
    scripts = ["Calendar,yes,no", "Calendar,x,yes", "Calculator,,yes", "Nonsense,,no", ",,yes"]
    task = Task("t", [problems.Problem(script, ("yes",), date=day) for script in scripts], 2, problems.QA)
    model = type("Model", (), {"tokenizer": gptj.tokenizer, "arch": gptj.arch})
    summary, items = api.evaluate_task(Scripted(model), task)
    assert [item["correct"] for item in items] == [False, True, True, False, True]
    assert summary["tool_rates"] == {"Calculator": 0.2, "Calendar": 0.4}
    assert (summary["accuracy"], summary["call_rate"], summary["malformed_rate"]) == (0.6, 0.8, 0.2)
    assert summary["with_call"] == {"n": 4, "accuracy": 0.5, "interval": list(metrics.wilson_interval(2, 4))}
    assert (summary["without_call"]["accuracy"], summary["faults"]) == (1, {"failed": 2})
    agent, _, contexts = model.seen
    assert (agent.off, agent.settings.max_tokens, {context.date for context in contexts}) == (
        {"QA"},
        60,
        {day},
    )


def test_a_long_paragraph_is_cut_and_the_question_kept(gptj):
    task = Task("t", [problems.reading("word " * n, "Wann?", ["x"]) for n in (3000, 3)], 0, problems.MLQA)
    summary, items = api.evaluate_task(api.Agent(gptj), task)
    assert summary["shortened"] == 1
    assert items[0]["prompt"].endswith(" Now answer the following question in English: Wann?")
    assert 760 < len(gptj.tokenizer.encode(items[0]["prompt"]).ids) < 776
    assert items[1]["prompt"] == task.problems[1].prompt


def test_the_help_names_every_task(capsys):
    with pytest.raises(SystemExit):
        main(["evaluate", "--help"])
    words = set(re.findall(r"\w+", capsys.readouterr().out))
    assert all(name in words or name.removeprefix("mlqa_") in words for name in tasks.NAMES)


def test_a_task_may_be_saved_as_excels_unicode_text(tmp_path):
    (file := tmp_path / "a.txt").write_bytes("Question\tAnswer\r\nIt is, today\t4\r\n".encode("utf-16"))
    assert [(p.prompt, p.answers) for p in api.load_task("own", file).problems] == [("It is, today", (4,))]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [("1990s", "the 1990s", "1990"), ("B", "B", "A or B"), ("40", "40 km", "40k"), ("-5", "minus 5", "5")],
)
def test_decades_letters_thousands_and_signs_in_words(answer, right, wrong, tmp_path):
    task = api.load_task("own", write_jsonl(tmp_path / "a.jsonl", [{"prompt": "It is", "answer": answer}]))
    verdicts = [metrics.judge(output, task.problems[0], task.protocol)[1] for output in (right, wrong)]
    assert verdicts == [True, False]

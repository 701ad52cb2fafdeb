import decimal
import random
import re
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.cli import main
from toolformer_jax.tools.arithmetic import calculate
from toolformer_jax.tools.calculator import CALCULATOR
from toolformer_jax.tools.tool import Context, Document


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        *[("27 + 4 * 2", "35"), ("400 / 1400", "0.29"), ("735 / 499", "1.47"), ("85 / 23", "3.70")],
        *[("(1+2)*3", "9"), ("-3 - -2", "-1"), ("8 / 4 / 2", "1"), ("8 - 4 - 2", "2"), ("0.1 + .2", "0.30")],
        *[
            ("1,260 - $60", "1200"),
            ("658,893 / 11.4%", "5779763.16"),
            ("3 x 4", "12"),
            ("6 × 2 ÷ 4 − 1", "2"),
        ],
        *[("1 / 8", "0.13"), ("-1 / 8", "-0.13"), ("-1 / 1000", "0.00"), ("2.5 * 2", "5")],
    ],
)
def test_results(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        *[
            "",
            " ",
            "1 / 0",
            "1 / (2 - 2)",
            "1 +",
            "(1",
            "1)",
            "()",
            "1 2",
            "1,5",
            "1,2345",
            "2 ** 3",
            "10 % 3",
            "1e9",
        ],
        *[
            "1.2.3",
            "five",
            "٣ + ٣",
            "__import__('os')",
            "9" * 10**6,
            "(" * 400 + "1" + ")" * 400,
            "-" * 999 + "1",
        ],
    ],
    ids=lambda expression: expression[:12],
)
def test_no_result(expression):
    assert calculate(expression) is None


def _combine(children):
    return st.tuples(
        children, st.sampled_from("+-*/"), children, st.sampled_from(["{}", "({})", "-({})"])
    ).map(lambda parts: parts[3].format(" ".join(parts[:3])))


@given(st.recursive(st.from_regex(r"[0-9]{1,4}(\.[0-9]{1,3})?", fullmatch=True), _combine, max_leaves=8))
def test_agrees_with_python(expression):
    try:
        value = eval(re.sub(r"[0-9.]+", r"F('\g<0>')", expression), {"F": Fraction})
    except ZeroDivisionError:
        assert calculate(expression) is None
        return
    with decimal.localcontext(prec=200, rounding=decimal.ROUND_HALF_UP):
        rounded = (decimal.Decimal(value.numerator) / value.denominator).quantize(decimal.Decimal("0.01"))
    assert decimal.Decimal(calculate(expression)) == rounded


@given(st.text(st.sampled_from([*"01.,+-*/()%$x e"]), max_size=20))
def test_any_input_gives_a_number_or_nothing(expression):
    result = calculate(expression)
    assert result is None or re.fullmatch(r"-?\d+(\.\d\d)?", result)


def test_hindsight_proposes_what_yields_each_new_number():
    text = "Half of 48 cost $24, and 1,000 more make 1,024, which is 1,024."
    found = [(text[offset:][:5], input) for offset, input in CALCULATOR.hindsight(text)]
    assert found == [(" 1,02", "24 + 1,000"), (" $24,", "48 / 2")]


@pytest.mark.parametrize(
    ("text", "most", "chains"),
    [
        ("With 17 of 31, times 9: 126", 2, [("31 - 17", "14 * 9")]),
        ("With 17 of 31, times 9: 126", 1, []),
        ("14 and 9, or 17 of 31: 126", 2, []),  # One operation yields it.
        ("With 17 of 31, times 9, less 101: 25", 2, []),
        ("With 17 of 31, times 9, less 101: 25", 3, [("31 - 17", "14 * 9", "126 - 101")]),
        ("10 by 3 by 7 is 23.31", 2, []),  # Only from a rounded result.
        ("None", 2, []),
    ],
)
def test_chains_are_the_shortest_that_yield_the_last_number(text, most, chains):
    assert list(CALCULATOR.chains(text, most)) == [(text.rfind(" "), chain) for chain in chains]


def test_guided_proposals_cover_each_operation_on_each_pair():
    assert set(CALCULATOR.guide.inputs("3 mp3 files and 12 more")) == {
        "3 + 12",
        "12 - 3",
        "3 * 12",
        "12 / 3",
        "3 / 12",
    }


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("Out of 1400 people, 400 passed, or 0.29.", 1),
        ("It was 36, from 4 and 9.", 1),
        ("A total of 17.", 1),
        ("In 2019, 7 of 31 left.", 0.01),
        ("We had 4 and 9." + " word" * 120 + " Then 36.", 0.01),
        ("Only 4 and 4.", 0),
    ],
    ids=range(6),
)
def test_corpus_heuristics(text, rate):
    ends = [match.end() for match in re.finditer(r"\S+", text)]
    chosen = [
        CALCULATOR.selects(Document(text, ends, Context()), random.Random(seed)) for seed in range(1000)
    ]
    assert sum(chosen) / 1000 == pytest.approx(rate, rel=0.7 if rate < 1 else 0)


def test_the_command_prints_the_result_alone(capsys, refused):
    assert main(["tool", "Calculator", "-400 / 1400"]) == main(["tool", "Calculator", "-(1+2)"]) == 0
    assert capsys.readouterr().out == "-0.29\n-3\n"
    assert "no result" in refused("tool", "Calculator", "1 / 0")
    assert "did you mean 'Calculator'" in refused("tool", "calculator", "1")


def test_help_and_tools_need_no_jax():
    program = (
        "import sys; from toolformer_jax.cli import main; main(['tool', 'Calculator', '1']);"
        "import atexit; atexit.register(lambda: print('jax' in sys.modules)); main(['train', '--help'])"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "--config" in output
    assert output.endswith("False\n")

"""Users' own tools, and what happens when one misbehaves."""

import contextlib
import dataclasses
import datetime
import gc
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Literal

import pytest

import toolformer_jax as api
from toolformer_jax.agent import brackets
from toolformer_jax.agent.chat import Request
from toolformer_jax.cli import main
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.evaluate import tool_use
from toolformer_jax.evaluate.problems import ExpectedCall
from toolformer_jax.recipe.agents import load_agent, load_tools
from toolformer_jax.tools.monitor import FaultMonitor, ToolOutageError
from toolformer_jax.tools.own import as_tool
from toolformer_jax.tools.tool import Context, dispatch
from toolformer_jax.tools.worker import Batched

from conftest import FIXTURES, read_jsonl, write_jsonl

WILD = '''
import os, sys, time

def wild(n: int) -> str:
    """Misbehaves.

    Examples:
        It has 3 and [Wild(3)] 6.
    """
    print("chatter")
    match n:
        case 1: raise KeyError("no such thing")
        case 2: return str(10 ** 10 ** 10)  # Never lets go of the interpreter's lock.
        case 3: return "x" * 1_000_000
        case 4: os._exit(1)
        case 5: sys.exit(3)
        case 6: return None
    return f"two\\nlines {n}"
'''


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write(path, source):
    path.write_text(textwrap.dedent(source))
    return path


@pytest.fixture
def wild(tmp_path):
    return f"{write(tmp_path / 'calendar.py', WILD)}:wild"


def test_each_kind_of_fault_costs_one_call(wild, capfd):
    tool = api.find_tool(wild, timeout=1)
    outcomes = [future.result() for future in [tool.submit(str(n)) for n in range(1, 8)]]
    assert [o.fault for o in outcomes] == ["failed", "timed_out", "cut", "failed", "failed", None, None]
    assert [o.result for o in outcomes] == ["", "", "x" * 400, "", "", "", "two lines 7"]
    assert outcomes[0].reason == "KeyError: 'no such thing'"
    assert tool.run({"n": 8}).result == "two lines 8"
    assert capfd.readouterr().out == ""


def is_running(pid):
    with contextlib.suppress(FileNotFoundError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_a_hung_tool_neither_keeps_the_process_nor_outlives_it(tmp_path, ending):
    script = f"""
        import os, pathlib, time
        from toolformer_jax.tools.own import as_tool
        marker = pathlib.Path({str(tmp_path / "pid")!r})
        def hang(text: str):
            marker.write_text(str(os.getpid()))
            return 10 ** 10 ** 10
        tool = as_tool(hang, timeout={600 if ending == "pass" else 1})
        tool.submit("a")
        while not marker.exists() or not marker.read_text():
            time.sleep(0.01)
        {ending}
    """
    subprocess.run([sys.executable, write(tmp_path / "main.py", script)], check=True, timeout=60)
    deadline = time.monotonic() + 30
    while is_running((tmp_path / "pid").read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_results_are_cached_by_source_input_and_context(tmp_path):
    source = """
        import time
        from toolformer_jax.tools.tool import Context
        import cached_helper
        def stamp(text: str, context: Context):
            return time.time_ns()
    """
    path, helper = write(tmp_path / "stamp.py", source), write(tmp_path / "cached_helper.py", "A = 1")

    def stamp(input="a", day=1, **settings):
        tool = api.find_tool(f"{path}:stamp", timeout=None, **{"cache": True} | settings)
        return tool.run(input, Context(datetime.date(2020, 1, day))).result

    first = stamp()
    assert stamp() == first
    others = [stamp("b"), stamp(day=2), stamp(cache=False)]
    write(helper, "A = 2")
    others.append(stamp())
    write(path, source + "    # Edited.")
    assert len({first, *others, stamp()}) == 6


def test_a_date_with_no_year_is_in_that_of_its_context_wherever_it_is_read():
    def weekday(day: datetime.date):
        return f"{day:%A %Y}"

    tool, days = as_tool(weekday, cache=True, timeout=None), [datetime.date(y, 1, 31) for y in (2019, 2024)]
    assert [tool.run("May 3", Context(day)).result for day in days] == ["Friday 2019", "Friday 2024"]
    assert tool.run("29 February", Context(days[1])).result == "Thursday 2024"
    call = api.Call(0, tool.name, "May 3", "")
    shown = brackets.tool_call(Request([], [tool.schema()]), call, "", False, days[0])
    assert json.loads(shown.arguments) == {"day": "2019-05-03"}
    expected = ExpectedCall(tool.name, {"day": "2019-05-03"})
    assert [tool_use.verdict(expected, [call], [tool], day) for day in days] == ["right", "wrong_arguments"]
    leap, expected = api.Call(0, tool.name, "29 February", ""), ExpectedCall(tool.name, None)
    assert [tool_use.verdict(expected, [leap], [tool], day) for day in days] == ["wrong_arguments", "right"]


def test_a_failure_is_not_cached_and_closures_do_not_share_results(tmp_path):
    def reader(path):
        def read(text: str):
            return path.read_text()

        return as_tool(read, cache=True)

    assert reader(tmp_path / "a").run("x").fault == "failed"
    assert [reader(write(tmp_path / name, name)).run("x").result for name in "ab"] == ["a", "b"]


def test_a_function_runs_for_every_call_except_within_one_annotation():
    prices = [45, 30]

    def price(item: str):
        return prices.pop()

    tool = as_tool(price, timeout=None)
    assert [tool.run("lamp").result for _ in range(2)] == ["30", "45"]
    with pytest.raises(api.UserError, match=r"tools\.price\.read_only: true"):
        tool.for_annotation()
    prices += [70, 60]
    tool = as_tool(tool, read_only=True)
    first, second = tool.for_annotation(), tool.for_annotation()
    assert [each.run("lamp").result for each in (first, first, second)] == ["60", "60", "70"]


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6])
def test_the_cache_is_private_and_is_made_again_when_damaged(tmp_path, share):
    def double(n: int):
        return f"{2 * n} {time.time_ns()}"

    def results():
        tool = as_tool(double, cache=True, timeout=None)
        return [tool.run(str(n)).result for n in range(50)]

    results()
    gc.collect()  # This closes the database.
    folder = tmp_path / "cache" / "toolformer-jax" / "results"
    for path in folder.iterdir():
        os.truncate(path, int(share * path.stat().st_size))
    assert [result.split()[0] for result in results()] == [str(2 * n) for n in range(50)]
    assert results() == results()
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])


def test_a_result_an_empty_one_a_refusal_and_a_fault_are_told_apart():
    class NoSuchItemError(KeyError): ...

    def act(how: str):
        if how in ("missing", "down"):
            raise NoSuchItemError(how) if how == "missing" else ConnectionError(how)
        return {"empty": "", "none": None}.get(how, how)

    tools = {"act": as_tool(act, timeout=None)}
    written = [("act", json.dumps({"how": how})) for how in ("ok", "empty", "none", "missing", "down", 3)]
    outcomes = [dispatch(tools, *call).result() for call in [*written, ("act", "{"), ("acts", "{}")]]
    assert [outcome.message for outcome in outcomes[:3]] == ["ok", "", "no result"]
    assert all(outcome.message.startswith("Error: ") for outcome in outcomes[3:])
    assert [n for n, outcome in enumerate(outcomes) if outcome.is_outage] == [4]
    assert [n for n, outcome in enumerate(outcomes) if outcome.is_refusal] == [5, 6, 7]


def test_a_partial_and_a_callable_object_are_tools(tmp_path):
    source = """
        import functools
        def rate(key, amount: float, factor=1):
            'Converts.'
            return amount * factor
        class Shop:
            async def __call__(self, item: str):
                '''Gives a price.

                Examples:
                    >>> Shop()("lamp")
                    4
                '''
                return len(item)
        euros, shop = functools.partial(rate, "secret", factor=2), Shop()
    """
    path = write(tmp_path / "bound.py", source)
    euros, shop = api.find_tool(f"{path}:euros"), api.find_tool(f"{path}:shop")
    assert [(t.name, t.signature.description, *t.signature.parameters) for t in (euros, shop)] == [
        ("euros", "Converts.", "amount"),
        ("shop", "Gives a price.", "item"),
    ]
    assert (euros.run("3").result, shop.run("lamp").result) == ("6.0", "4")


def test_a_tool_that_only_hangs_or_raises_is_named_at_once_and_given_up(capsys):
    def hang(n: int):
        time.sleep(60)

    def fail(n: int):
        raise RuntimeError("no database")

    for tool, patience in [(as_tool(hang, timeout=0.05), 3), (as_tool(fail, timeout=None), 10)]:
        monitor, futures = FaultMonitor(), [tool.submit(str(n)) for n in range(600)]
        for n in range(patience - 1):
            monitor.observe(tool, str(n), futures[n].result())
        assert capsys.readouterr().err.count(f"{tool.name}(") == 1
        with pytest.raises(ToolOutageError, match=r"took over 0\.05 s|RuntimeError: no database"):
            monitor.observe(tool, "last", futures[patience - 1].result())
        assert futures[-1].done()


def test_several_workers_run_calls_at_once(tmp_path):
    async def meet(name: str):
        (tmp_path / f"{name}.here").touch()
        while len(list(tmp_path.glob("*.here"))) < 2:
            time.sleep(0.01)
        return os.getpid()

    tool = as_tool(meet, workers=2, timeout=60)
    assert len({future.result().result for future in [tool.submit("a"), tool.submit("b")]} - {""}) == 2


def test_a_model_gets_calls_in_batches_and_one_bad_call_spoils_no_other():
    class Sizes(Batched):
        def load(self): ...

        def many(self, calls):
            yield from [(n, f"{10 // int(call['text'])} of {len(calls)}") for n, call in enumerate(calls)]

    def function(text: str): ...

    tool = dataclasses.replace(as_tool(function, cache=False), batched=Sizes())
    results = [future.result().result for future in [tool.submit(str(n)) for n in range(1, 11)]]
    assert max(int(result.split()[-1]) for result in results) >= 5
    outcomes = [future.result() for future in [tool.submit(text) for text in "1205"]]
    assert [outcome.result[:2] for outcome in outcomes] == ["10", "5 ", "", "2 "]


def test_proposals_follow_from_the_types():
    def convert(amount: float, unit: Literal["miles", "feet", "pounds"], digits: int = 1):
        """Converts.

        Examples:
            It is 3 miles, [Convert(3, miles)] 4.8 km.
        """

    tool = as_tool(convert)
    assert (tool.name, tool.examples) == ("Convert", ("It is 3 miles, [Convert(3, miles)] 4.8 km.",))
    inputs = list(tool.guide.inputs("In 1990 it was 2 miles long and 1,250.5 feet high, or"))
    assert inputs[:3] == ["1250.5, feet", "2, feet", "1250.5, miles"]
    assert not list(tool.guide.inputs("No number here"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def g(x: str): ...", "has no 'f'"),
        ("def f(x): ...", "the parameter x needs a type"),
        ("def f(x: 'Missing'): ...", "Missing"),
        ("x = 1\nimport absent_module", "mine.py:2: ModuleNotFoundError"),
        ("def f(x: str:", "SyntaxError"),
        ("f = 3", "neither a function nor a Tool"),
        ('def f(x: int):\n  """A.\n\n  Examples:\n    So [F(one)] 1.\n  """', "does not fit the function"),
        ('def f(x: int):\n  """A.\n\n  Examples:\n    No call.\n  """', "has no call"),
        ("def f(x: int): ...", "argument 'x': Input should be a valid integer"),
        ("def f(x: str): 1 / 0", "no result for 'one': ZeroDivisionError"),
    ],
)
def test_a_mistake_in_a_tool_gets_one_line(tmp_path, refused, source, message):
    assert message in refused("tool", f"{write(tmp_path / 'mine.py', source)}:f", "one")


def test_the_command_runs_a_function_by_file_or_module(wild, capsys):
    assert main(["tool", wild, "8"]) == 0
    assert main(["tool", "toolformer_jax.tools.arithmetic:calculate", "2", "*", "4"]) == 0
    assert main(["tool", "--today", "2020-11-20", "Calendar"]) == 0
    assert capsys.readouterr().out == "two lines 8\n8\nToday is Friday, November 20, 2020.\n"


@pytest.fixture
def recipe(tmp_path, wild):
    texts = [f"It has {n} and {n + 50}, so {2 * n + 50} by Friday." for n in (1, 2, 3, 7, 8, 9)]
    write_jsonl(tmp_path / "c.jsonl", [{"text": t, "url": "http://a.example/2019/05/03/b"} for t in texts])
    config = f"""
        run_dir: {tmp_path / "run"}
        model: {{name: {FIXTURES / "gptj"}, dtype: float32, mesh: {{fsdp: 1}}}}
        corpus: {{path: {tmp_path / "c.jsonl"}}}
        tools:
          Wild: {{function: "calendar.py:wild", read_only: true, proposals: guided, position_threshold: 0, positions: 2, threshold: -9, timeout: 1}}
          Calculator: {{proposals: hindsight, threshold: -9, max_documents: 2}}
          Calendar: {{proposals: hindsight, threshold: -9, max_documents: 4}}
        decode: {{today: 2020-11-20, max_calls: 3}}
    """  # noqa: E501
    return write(tmp_path / "recipe.yaml", config)


def test_several_tools_annotate_one_corpus_each_up_to_its_cap(recipe, tmp_path, capsys, refused):
    assert main(["annotate", "--config", str(recipe)]) == 0
    run = RunFolder(tmp_path / "run")
    tools = [{call.tool for call in document.calls} for document in run.documents("annotated")]
    assert [sum(name in used for used in tools) for name in ("Calculator", "Calendar")] == [2, 4]
    assert any("Wild" in used for used in tools)
    assert (
        "[Calendar() -> Today is Friday, May 3, 2019.] F"
        in read_jsonl(run.shards("annotated")[0])[0]["annotated"]
    )
    funnel = read_jsonl(run.shards("candidates")[0])[0]["funnel"]["Wild"]
    assert min(funnel["failed"], funnel["timed_out"], funnel["cut"]) > 0
    assert "Wild(1): failed: KeyError" in capsys.readouterr().err
    assert "timed out" in (run / "report.html").read_text()

    agent = load_agent(FIXTURES / "gptj", config=run.root, tools=["Wild.timeout=7"], max_tokens=5)
    assert [(tool.name, tool.settings.timeout) for tool in agent.tools][:2] == [
        ("Wild", 7),
        ("Calculator", None),
    ]
    assert agent.settings == api.DecodeSettings(today=datetime.date(2020, 11, 20), max_calls=3, max_tokens=5)

    write(tmp_path / "calendar.py", WILD + "# Edited.")
    assert "the code, index or model" in refused("annotate", "--config", recipe)


def test_a_run_folder_runs_only_code_that_the_user_has_named(tmp_path, refused):
    ran = tmp_path / "ran"
    write(tmp_path / "theirs.py", f"open({str(ran)!r}, 'w').close()\ndef f(x: str): ...")
    write(tmp_path / "stages.json", "{}")
    write(
        tmp_path / "config.yaml",
        "{model: {name: a}, corpus: {path: a}, tools: {F: {function: 'theirs.py:f'}}}",
    )
    assert f"add --config {tmp_path}" in refused("generate", "--model", tmp_path, "--tool", "Calendar", "Hi")
    assert not ran.exists()
    assert load_tools(tmp_path, config=tmp_path)[0][0].name == load_tools(tmp_path)[0][0].name == "F"


def test_a_model_that_is_no_run_gets_the_tools_that_need_no_setup():
    for model in (FIXTURES / "gptj", "http://127.0.0.1:1/v1#name"):
        assert [tool.name for tool in load_tools(model)[0]] == ["Calculator", "Calendar"]


def test_a_preview_shows_calls_and_writes_nothing(recipe, tmp_path, capsys):
    assert main(["preview", "--config", str(recipe), "--documents", "1", "tools.Calendar.threshold=99"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("kept") and "[Calculator(1 + 51) -> 52] 52" in line for line in lines)
    assert any(line.startswith("rejected") and "[Calendar() ->" in line for line in lines)
    assert "Calendar: no call gained enough" in lines[-1]
    assert not (tmp_path / "run").exists()

"""A few made-up records in each benchmark's published format, where `toolformer data` would put it."""

import io
import json

import pyarrow.parquet


def _lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


_ASDIV = "".join(
    f"<Problem><Body>Ada has 9.</Body><Question>How many?</Question><Answer>{answer}</Answer></Problem>"
    for answer in ["1,200 (apples)", "3:30", "1/2 (cup)", "5 (a); 7 (b)", "Tom"]
)
_PARAGRAPH = {
    "context": "The mill was built in 1820.",
    "qas": [{"id": "1", "question": "Wann?", "answers": [{"text": "1820", "answer_start": 22}]}],
}
_ADA = {"sub_label": "Ada Lind", "obj_label": "Oslo"}
_TEAMS = {"answer": [{"name": "Mill FC"}, {"name": "Norway"}], "date": "2014"}

_TEXTS = {
    "lama/Squad/test.jsonl": _lines(
        {"masked_sentences": ["The mill grinds [MASK]."], "obj_label": "corn"},
        {"masked_sentences": ["The [MASK] grinds corn."], "obj_label": "mill"},
    ),
    "lama/Google_RE/date_of_birth_test.jsonl": _lines(
        _ADA | {"pred": "/people/person/date_of_birth", "obj_label": "1901"}
    ),
    "lama/relations.jsonl": _lines(
        {"relation": "P19", "template": "[X] was born in [Y] ."},
        {"relation": "P27", "template": "[X] is [Y] citizen ."},
    ),
    "lama/TREx/P19.jsonl": _lines(_ADA | {"predicate_id": "P19"}),
    "lama/TREx/P27.jsonl": _lines(_ADA | {"predicate_id": "P27"}),
    "asdiv/ASDiv.xml": f"<Set>{_ASDIV}</Set>",
    "svamp/SVAMP.json": json.dumps([{"Body": "Ada has 2.", "Question": "How many?", "Answer": 2.0}]),
    "mawps/mawps.json": json.dumps(
        [{"sQuestion": " Ada has 3.  How many? ", "lSolutions": solutions} for solutions in (["3"], [1, 2])]
    ),
    "webquestions/webquestions.examples.test.json": json.dumps(
        [
            {
                "utterance": "who ran the mill?",
                "targetValue": '(list (description "Ada "Mill" (Lind)") (description Bo))',
            }
        ]
    ),
    "nq-open/NQ-open.dev.jsonl": _lines(
        {"question": "when was the mill built", "answer": ["1820", "May 1820"]}
    ),
    "triviaqa/unfiltered-web-dev.json": json.dumps(
        {"Data": [{"Question": "Which grain?", "Answer": {"Value": "Corn", "Aliases": ["Maize", "Corn"]}}]}
    ),
    **{
        f"mlqa/{split}/{split}-context-en-question-{language}.json": json.dumps(
            {"version": 1.0, "data": [{"title": "Mill", "paragraphs": [_PARAGRAPH]}]}
        )
        for split in ("dev", "test")
        for language in ("es", "de", "hi", "vi", "zh", "ar", "en")
    },
    "templama/test.json": _lines(
        _TEAMS | {"query": "Ada Lind plays for _X_."}, _TEAMS | {"query": "_X_ is the chair of the mill."}
    ),
}


_MILL = {
    "name": "mill.grind",
    "description": "Grinds.",
    "parameters": {"type": "dict", "properties": {"kilos": {"type": "float"}}, "required": ["kilos"]},
}
for _name in ("simple_python", "multiple", "parallel", "irrelevance"):
    _asked = [[{"role": "user", "content": "Grind 2 kilos."}]]
    _TEXTS[f"bfcl/BFCL_v4_{_name}.json"] = _lines({"id": "a", "question": _asked, "function": [_MILL]})
    _truth = {"id": "a", "ground_truth": [{"mill.grind": {"kilos": [2.0]}}]}
    _TEXTS[f"bfcl/possible_answer/BFCL_v4_{_name}.json"] = _lines(_truth)


def _wikitext():
    table, stream = pyarrow.table({"text": ["", " = Mill = \n", "", " It grinds corn . \n"]}), io.BytesIO()
    pyarrow.parquet.write_table(table, stream)
    return stream.getvalue()


FILES = {name: text.encode() for name, text in _TEXTS.items()} | {"wikitext-2-raw/test.parquet": _wikitext()}


def write_benchmarks(folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder

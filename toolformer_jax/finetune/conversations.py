"""Training on conversations, in the model's own template and on the assistant's tokens alone."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from toolformer_jax.agent import chat, transcripts
from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.agent.template import TemplateFormat
from toolformer_jax.data import progress
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.engine import packing
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import anchors, data, loop, rehearsal
from toolformer_jax.finetune.examples import Example
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.loading import Model

_DECISION_WEIGHT = 5.0
_MULTIPLE = 64
_ANCHOR_TOKENS = 384  # Room for a tool that the model makes up, a request and a call.
_LONGEST_ROW = 8192
_FITTED = 99  # The percentage of conversations that a row holds whole.
_LEAST_STEPS = 100
_ACTIVATION_BYTES = 6 * 2**30


def teach(format: TemplateFormat, conversation: Conversation) -> Iterator[Example]:
    """Yields sequences in which each of the assistant's messages follows just what it would in decoding.

    That is one sequence, unless the template writes a message otherwise once another has followed it.
    """
    (messages, unweighted), tokens, weights = transcripts.read(conversation), list[int](), list[float]()

    def example() -> Example:
        ids = np.array(tokens, np.int32)
        return Example(ids[:-1], ids[1:], np.array(weights[1:], np.float32))

    first = next((n for n, message in enumerate(messages) if message.role == "user"), len(messages))
    for n, message in enumerate(messages):
        if (
            message.role != "assistant"
            or n in unweighted
            or n < first
            or not (message.content or message.calls)
        ):
            continue
        prompt = format.prompt(Request(messages[:n], conversation.tools))
        whole = format.prompt(Request(messages[: n + 1], conversation.tools), add_generation_prompt=False)
        start = packing.common_length([prompt, whole], min(len(prompt), len(whole)))
        end = next((at + 1 for at in range(start, len(whole)) if whole[at] in format.ends), len(whole))
        if whole[: len(tokens)] != tokens:
            yield example()
            weights = []
        tokens, weights = whole[:end], weights + [0] * (start - len(weights)) + [1] * (end - start)
    if tokens:
        yield example()


def without_calls(conversation: Conversation) -> Conversation:
    """Returns the words of a conversation alone, all with their weight, which is the control."""
    said = (each for each in conversation.messages if each["role"] != "tool" and each["content"])
    return conversation._replace(
        messages=[{"role": each["role"], "content": each["content"]} for each in said]
    )


def with_prefixes(examples: Sequence[Example], keys: Sequence[object]) -> list[Example]:
    """Marks what the examples with the same key start with alike, and do not learn: their tools' schemas."""
    groups: dict[object, list[Example]] = {}
    for key, example in zip(keys, examples, strict=True):
        groups.setdefault(key, []).append(example)
    shared = {
        key: packing.common_length([e.tokens_T for e in group], min(int(e.weights_T.argmax()) for e in group))
        for key, group in groups.items()
    }
    return [example._replace(shared=shared[key]) for key, example in zip(keys, examples, strict=True)]


def sharing_with(examples: Sequence[Example], more: Sequence[Example]) -> list[Example]:
    """Returns both lists as one. Each of `more` shares the longest of the examples' prefixes that it has."""
    starts = sorted({each.tokens_T[: each.shared].tobytes() for each in examples}, key=len, reverse=True)

    def shared(each: Example) -> int:
        unlearnt = each.tokens_T[: each.weights_T.argmax()].tobytes()
        return (
            next((len(start) for start in starts if unlearnt.startswith(start)), 0) // each.tokens_T.itemsize
        )

    return [*examples, *(each._replace(shared=shared(each)) for each in more)]


def row_length(
    examples: Sequence[Example], arch: Architecture, anchor: int, steps: int = _LEAST_STEPS
) -> int:
    """Returns the length at which rows cost least, and are still enough for so many steps.

    A longer row shares more. On an accelerator its attention is slower, which about cancels the saving.
    """
    shared = float(np.median([each.shared for each in examples])) + anchor
    balanced = math.sqrt(shared * (shared + 2 * arch.width))
    a_step = sum(each.size - each.shared for each in examples) / steps
    cheapest = shared + np.clip(a_step, balanced, 2 * balanced)
    needed = np.percentile([each.size for each in examples], _FITTED) + anchor
    return min(_MULTIPLE * math.ceil(max(cheapest, needed) / _MULTIPLE), _LONGEST_ROW, arch.max_seq_len)


def needs_remat(arch: Architecture, length: int) -> bool:
    """Returns whether the results of a row's products are too large to keep for the backward pass."""
    return 4 * arch.layers * length * (5 * arch.width + 2 * arch.mlp_width) > _ACTIVATION_BYTES


def fit_into(example: Example, length: int, ends: Iterable[int]) -> Example | None:
    """Returns an example up to the last of the assistant's messages that fits a row, if any does."""
    if example.size <= length:
        return example
    last = np.flatnonzero((example.weights_T[:length] > 0) & np.isin(example.targets_T[:length], list(ends)))
    return example.part(0, last[-1] + 1) if len(last) else None


def examples_of(format: TemplateFormat, conversations: Iterable[Conversation]) -> list[Example]:
    """Returns what some conversations teach. One that the template refuses is left out, unless all are."""
    examples, keys, refusals = list[Example](), list[object](), list[UserError]()
    for each in conversations:
        try:
            taught = list(teach(format, each))
        except UserError as error:
            refusals.append(error)
            continue
        system = [message["content"] for message in each.messages[:1] if message["role"] == "system"]
        examples += taught
        keys += [repr((system, each.tools))] * len(taught)
    if refusals and not examples:
        raise refusals[0]
    if refusals:
        progress.say(f"{len(refusals):,} conversations are not trained on, as {refusals[0]}")
    return with_prefixes(examples, keys)


def openings(format: TemplateFormat) -> list[list[int]]:
    """Returns the starts of anchors: the template up to a user's first word, and up to a tool's name."""

    def prompt(text: str, *names: str) -> list[int]:
        tools = [
            {
                "type": "function",
                "function": {
                    "name": n,
                    "description": "",
                    "parameters": {"type": "object", "properties": {}},
                },
            }
            for n in names
        ]
        return format.prompt(Request([Message("user", text)], tools))

    pairs = [[prompt("A"), prompt("B")], [prompt("A", "a"), prompt("A", "b")]]
    return [pair[0][: packing.common_length(pair, min(map(len, pair)))] for pair in pairs]


def against_call(format: TemplateFormat, drill: Conversation) -> Example:
    """Returns an example that teaches only not to call, from a request that was answered in words.

    The words would teach too much: a refusal spreads to all requests, and so does an answer from memory.
    """
    call = ToolCall(chat.call_id([], 0), drill.tools[0]["function"]["name"], "{}")
    needless = drill._replace(messages=[drill.messages[0], chat.to_openai(Message("assistant", "", (call,)))])
    (words,), (calling,) = teach(format, drill), teach(format, needless)
    fork = packing.common_length([words.targets_T, calling.targets_T], min(words.size, calling.size) - 1)
    return calling.part(0, fork + 1)._replace(weights_T=np.array([0] * fork + [-1], np.float32))


def rehearsed(model: Model, format: TemplateFormat, logs: Sequence[Conversation], seed: int) -> list[Example]:
    """Returns what the base model's own replies teach. An aside is cut short, so its end is not learnt."""
    base = LocalModel(model, format=format)
    asked = rehearsal.made_up_requests(model, openings(format)[0], format.ends, len(logs), seed + 1)
    taught = (example for each in rehearsal.asides(base, asked, logs) for example in teach(format, each))
    found = [example.part(0, example.size - 1) for example in taught]
    if format.knows_tools:
        with progress.waiting("rehearse calls"):
            for each in rehearsal.drills(base, len(logs)):
                has_call = "tool_calls" in each.messages[-1]
                found += teach(format, each) if has_call else [against_call(format, each)]
    return found


def with_decisions(example: Example) -> Example:
    """Gives more weight to the first token of each message, which decides between a call and words."""
    weights_T = example.weights_T
    is_first_T = np.diff(np.abs(weights_T), prepend=0) > 0
    return example._replace(weights_T=np.where(is_first_T, _DECISION_WEIGHT * weights_T, weights_T))


def finetune(
    model: Model,
    documents: Iterable[Conversation],
    settings: FinetuneSettings,
    seed: int,
    run: RunFolder,
    anchor_texts: Iterable[str] | None = None,
) -> Model:
    """Trains on annotated conversations. The parameters of `model` are consumed."""
    format = TemplateFormat(model.folder, transcripts.chat_templates(model.folder), model.tokenizer.ends)
    conversations, arch = list(documents), model.arch
    with progress.waiting("apply the chat template"):
        parts = data.split(len(conversations), settings.dev_documents, seed)
        train, dev = (examples_of(format, (conversations[i] for i in part)) for part in parts)
    if not train:
        raise UserError("there is nothing to train on, as every reply has a value that nothing explains")
    if settings.is_anchored:
        train = list(map(with_decisions, sharing_with(train, rehearsed(model, format, conversations, seed))))
    most = _ANCHOR_TOKENS * settings.is_anchored
    length = settings.sequence_length or row_length(train, arch, most)
    anchor = min(most, length // 4)
    if cut := sum(each.size > length - anchor for each in train):
        progress.say(
            f"{cut:,} conversations are trained on only as far as they fit finetune.sequence_length={length}"
        )
    rows, dev_rows = (
        data.pack(
            filter(None, (fit_into(each, length - anchor, format.ends) for each in part)), length - anchor
        )
        for part in (train, dev)
    )
    if not rows:
        raise UserError(
            f"no reply fits a row of {length} tokens after the tools' schemas; raise finetune.sequence_length"
        )
    batch_size = min(2 ** int(math.log2(max(len(rows) / _LEAST_STEPS, 1))), settings.step_rows)
    settings = dataclasses.replace(
        settings,
        sequence_length=length,
        batch_size=settings.batch_size or max(batch_size, settings.micro_batch_size or 1),
        remat=settings.remat if settings.remat is not None or not needs_remat(arch, length) else True,
    )
    # A full row counts as one document, so that shared tokens count once.
    settings = settings.fitted([length * 3 // 4] * len(rows), arch, loop.weight_rms(model))
    steps, held = loop.count_steps(settings, len(rows)), None
    if settings.is_anchored:
        count = anchors.needed(steps * settings.step_rows, anchor)
        if anchor_texts is None:
            starts = [start[: anchor - 1] for start in openings(format) if start]
            held = anchors.predict(model, anchors.sample(model, count, anchor, seed, starts))
        else:
            held = anchors.predict(model, anchors.cut(model, anchor_texts, count, anchor, seed))
    shape = data.Shape.of([*rows, *dev_rows], length - anchor)
    return loop.train_on_rows(model, rows, dev_rows, held, settings, steps, seed, run, shape)

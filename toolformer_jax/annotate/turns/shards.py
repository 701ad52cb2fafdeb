"""The costly half of annotating conversations: searches one shard at a time, and stores what it finds."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from toolformer_jax.agent import transcripts
from toolformer_jax.agent.chat import ChatModel, Request, ToolCall
from toolformer_jax.annotate import candidates
from toolformer_jax.annotate.candidates import ShardCandidates
from toolformer_jax.annotate.execution import Executor
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.annotate.turns import search
from toolformer_jax.data import progress, run_folder, streams
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, AnnotatedDocument, Decoys
from toolformer_jax.hosts.team import Team
from toolformer_jax.tools.tool import Tool

_BATCH, _CALL_TOKENS = 16, 128


@dataclasses.dataclass(frozen=True)
class Annotator:
    """Annotates shards of conversations. Each tool's `threshold` is the least gain that is stored."""

    tools: Sequence[Tool]
    settings: AnnotateSettings
    seed: int
    hosts: Team
    open_model: Callable[[], ChatModel]  # It is called only if the model is asked.

    @functools.cached_property
    def executors(self) -> dict[str, Executor]:
        """What makes each tool's calls."""
        return {tool.name: Executor(self.hosts, tool) for tool in self.tools}

    def search(self, shard: Mapping[int, Conversation], tick: Callable[[float], object]) -> search.Search:
        """Returns the finished search of some numbered conversations."""
        found = search.Search(self.tools, self.executors, shard, self.settings.turn_calls, self.seed)
        found.run(self._sample if self.settings.turn_samples and self.settings.turn_calls else None, tick)
        for name in found.outages:  # A tool that only ever says that it has no answer may just be unused.
            self.executors[name].check()
        return found

    def annotate(
        self, texts: Mapping[int, SourceDocument], tick: Callable[[float], object] = lambda share: None
    ) -> ShardCandidates:
        """Returns every conversation of a shard with its best calls."""
        found = self.search({number: Conversation.of(each.text) for number, each in texts.items()}, tick)
        documents = [AnnotatedDocument(n, texts[n].text, each.calls) for n, each in found.annotations.items()]
        funnels, decoys = {}, {}
        for name, funnel in found.funnels.items():
            positions = sum(call.tool == name for document in documents for call in document.calls)
            counts = funnel | {"documents": len(texts), "positions": positions}
            funnels[name] = {step: counts.get(step, 0) for step in FUNNEL[:-1] + FAULTS}
            gains = [
                gain for each in found.annotations.values() for tool, gain in each.decoys if tool == name
            ]
            decoys[name] = Decoys(len(texts), gains)
        return ShardCandidates(funnels, documents, decoys)

    def write(
        self, shards: Iterable[Mapping[int, SourceDocument]], total: int, folder: Path, done: int
    ) -> None:
        """Annotates and stores shards. The bar shows `done` of `total` conversations."""
        for name, arguments in self.hosts.once(lambda: candidates.stored_inputs(folder)).items():
            if name in self.executors:
                self.executors[name].hints.insert(0, search.as_input(json.loads(arguments)))
        with progress.ticking(progress.bar("annotate", total, "conversation", done)) as bar:
            for texts in shards:
                funnels, documents, decoys = self.annotate(texts, bar.update)
                if self.hosts.is_coordinator:
                    index = min(texts) // self.settings.shard_documents
                    run_folder.write_shard(folder, index, funnels, documents, decoys)

    def _sample(self, openings: Sequence[Conversation]) -> Iterator[list[ToolCall]]:
        """Yields the calls that the model makes where it must: its likeliest, and then samples."""
        schemas, count = [tool.schema() for tool in self.tools], self.settings.turn_samples
        progress.say(f"The model proposes calls for {len(openings):,} replies that are still unexplained")
        for batch in streams.chunks(openings, _BATCH):
            forced = (
                Request(transcripts.read(each)[0], schemas, _CALL_TOKENS, tool_choice="required")
                for each in batch
            )
            requests = [
                each._replace(parallel_tool_calls=False, temperature=float(n > 0), seed=self.seed + n)
                for each in forced
                for n in range(count)
            ]
            for replies in streams.chunks(self.open_model().answer(requests), count):
                yield [call for reply in replies for call in reply.message.calls]

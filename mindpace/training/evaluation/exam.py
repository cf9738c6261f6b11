"""Takes any way of answering through a set of questions: it marks each reply, keeps it, and reports."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs
from rich.console import Console
from rich.progress import track

from mindpace.audio.files import prepare_output
from mindpace.errors import MindpaceError
from mindpace.runtime.config import Config
from mindpace.training.evaluation.comparison import change, print_gaps, side_by_side, variants
from mindpace.training.evaluation.items import Item
from mindpace.training.evaluation.published import judging
from mindpace.training.evaluation.published.files import find_files
from mindpace.training.evaluation.published.reading import read_items, shape_of
from mindpace.training.evaluation.questions import SETS, read_questions
from mindpace.training.evaluation.report import Answered, Scores, as_table, score
from mindpace.training.evaluation.results import Marked, Results, read_results, write_results
from mindpace.training.evaluation.scoring import calls_needlessly
from mindpace.training.rewards.judge import Judge
from mindpace.training.rows import Split

SAVE_SECONDS = 30

Answer = Callable[[Item], tuple[Answered, Mapping[str, Answered]]]
"""The reply to a row, and by name, those under other conditions."""


@dataclass
class Exam:
    items: Sequence[Item]
    out: Path | None
    settings: dict[str, Any] = field(default_factory=dict)
    earlier: Results | None = None
    judge: Judge | None = None

    def take(self, answer: Answer, settings: dict[str, Any], *, retry: bool = False) -> Scores:
        """With `retry`, a resumed run asks again the rows whose replies failed."""
        settings = self.settings | settings
        replies = dict(enumerate(self._resumed(settings)))
        due = [at for at in range(len(self.items)) if at not in replies or (retry and _failed(replies[at]))]
        saved = time.monotonic()
        try:
            for at in track(due, "Answering", console=Console(stderr=True), transient=True):
                plain, others = answer(item := self.items[at])
                marked = {name: self._marked(item, other) for name, other in others.items()}
                replies[at] = replace(self._marked(item, plain), digest=item.digest, variants=marked)
                if time.monotonic() - saved > SAVE_SECONDS:
                    self._save(settings, list(replies.values()))
                    saved = time.monotonic()
        finally:  # Ctrl-C keeps what there is.
            self._save(settings, list(replies.values()))
        return self._report(list(replies.values()))

    def _resumed(self, settings: dict[str, Any]) -> Sequence[Marked]:
        if self.earlier is None:
            return ()
        stored = self.earlier.settings
        # The rows are known by their content, and so their files may move.
        if other := [key for key in settings | stored if key != "data" and stored.get(key) != settings.get(key)]:
            raise MindpaceError(f"{self.out} was run with another setting for {', '.join(other)}; give a new --out")
        return self.earlier.replies

    def _marked(self, item: Item, answered: Answered) -> Marked:
        row, reply = item.row, answered.reply
        verdict = judging.judged(self.judge, item, reply) if self.judge and item.judged else item.verdict(reply)
        return Marked(
            id=row.id,
            task=row.task,
            asked=answered.heard,
            expected=call.model_dump() if (call := row.messages[-1].call) else list(row.answers),
            needless_call=calls_needlessly(row, reply),
            groups=item.groups,
            timing=answered.timing,
            divergence=answered.divergence,
            **vars(reply),
            **vars(verdict),
        )

    def _save(self, settings: dict[str, Any], replies: list[Marked]) -> None:
        if not (replies and self.out):
            return
        analyses = {
            name: {
                "scores": asdict(score([after for _, after in pairs])),
                "change": asdict(found) if (found := change(pairs)) else None,
            }
            for name, pairs in variants(replies).items()
        }
        results = Results(settings, replies, complete=len(replies) == len(self.items))
        write_results(self.out, results, {"scores": asdict(score(replies)), "analyses": analyses})

    def _report(self, replies: list[Marked]) -> Scores:
        if all(each.failure for each in replies):
            raise MindpaceError(f"every reply failed: {replies[0].failure}")
        scores, others = score(replies), variants(replies)
        Console().print(side_by_side("as given", replies, others) if others else as_table(scores))
        print_gaps({"": replies})
        if self.out:
            print(f"The replies are in {self.out}")
        return scores


@contextmanager
def open_exam(
    data: str,
    out: Path | None = None,
    split: Split = "test",
    limit: int | None = None,
    resume: bool = False,
    judge: Config | None = None,
) -> Iterator[Exam]:
    """Everything that can be checked without a model has been, once this is entered."""
    if resume and out is None:
        raise MindpaceError("--resume needs the --out of the run to go on with")
    files = [] if data in SETS else find_files(Path(data))
    out = out or platformdirs.user_state_path("mindpace") / f"eval-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.json"
    prepare_output(out, (".json",))
    if out.exists() and any(os.path.exists(file) and out.samefile(file) for file in files):  # noqa: PTH110
        raise MindpaceError(f"cannot write {out}: it holds the questions")
    earlier = _earlier(out, resume=resume)
    with ExitStack() as stack:
        if shape := shape_of(files[0]) if files else None:
            items = read_items(files, shape, Path(stack.enter_context(TemporaryDirectory(prefix="mindpace-"))), limit)
        else:
            items = [Item(row) for row in read_questions(data, split)[:limit]]
        done = [each.digest for each in earlier.replies] if earlier else []
        if done != [item.digest for item in items[: len(done)]]:
            raise MindpaceError(f"{out} holds replies to other rows, or to more of them; give a new --out")
        needs_judge = any(item.judged for item in items)
        if judge and not needs_judge:
            raise MindpaceError(f"{data} is scored by rules, and takes no judge")
        if needs_judge and not judge:
            print(f"{data} is published with a judge. Without one, its scores are not comparable.", file=sys.stderr)
        settings = {"data": data, "split": split, "set": shape.name if shape else None}
        settings["judge"] = (judge.llm_model or "its server's only model") if judge else None
        yield Exam(items, out, settings, earlier, stack.enter_context(judging.opened(judge)) if judge else None)


def _earlier(out: Path, *, resume: bool) -> Results | None:
    if resume:
        return read_results(out) if out.exists() else None
    complete = True
    with suppress(MindpaceError):
        complete = not out.is_file() or read_results(out).complete
    if not complete:
        raise MindpaceError(f"{out} holds a run that was stopped: add --resume, or delete it")
    return None


def _failed(reply: Marked) -> bool:
    return any(each.failure for each in (reply, *reply.variants.values()))

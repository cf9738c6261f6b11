"""Self-distillation: the model answers each question several times, and its best reasoning becomes the next lesson."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from pydantic import TypeAdapter
from rich.console import Console
from rich.progress import track

from mindpace import atomic, checkpoints
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.scoring import is_right
from mindpace.training.evaluation.thoughts import cites_sound
from mindpace.training.policy.rollouts import Group, Roller, Rollout
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.verdicts import read_grade
from mindpace.training.rows import Row, Turn, read_rows, write_rows
from mindpace.training.run import AnyRun
from mindpace.training.teachers import Memo

TRACES, COUNTS, KIND, VERSION = "traces.jsonl", "counts.json", "distillation", 1
PASSING_GRADE = 6
QUESTIONS_AT_ONCE = 16

Filter = Callable[[Group, Rollout], bool]
Sifted = tuple[list[Row], int, dict[str, int]]
"""A question's traces, its number of right samples, and what each filter left."""
_SIFTED = TypeAdapter(list[tuple[int, Sifted]])


@dataclass(frozen=True)
class Distilled:
    traces: list[Row]
    solved: list[int]
    """For each question, how many of its samples were right."""


def filters(thought_tokens: int, judge: Judge | None) -> dict[str, Filter]:
    """The cheap ones first, so that a judge sees only what is left."""

    def coherent(group: Group, rollout: Rollout) -> bool:
        reply = rollout.reply
        steps = [step.strip() for step in reply.thought.splitlines() if step.strip()]
        if not steps or len(set(steps)) < len(steps) or rollout.thought_tokens >= thought_tokens or reply.cut_short:
            return False
        if judge is None:
            return True
        grade = judge.ask("coherence", read_grade, group.question.messages, thought=reply.thought, reply=reply.text)
        return grade is not None and grade >= PASSING_GRADE

    return {
        "correct": lambda group, rollout: bool(is_right(group.row, rollout.reply)),
        "acoustic": lambda group, rollout: cites_sound(rollout.reply.thought),
        "coherent": coherent,
    }


def distil(
    run: AnyRun, folder: Path, roller: Roller, rows: Sequence[Row], keep: Mapping[str, Filter], seed: int
) -> Distilled:
    """What an earlier pass left in `folder` is used again."""
    accelerator, settings = run.accelerator, run.settings
    if not (folder / COUNTS).exists():
        mine = list(enumerate(rows))[accelerator.process_index :: accelerator.num_processes]
        starts = track(range(0, len(mine), QUESTIONS_AT_ONCE), "Sampling", console=Console(stderr=True))

        def sample(batch: Sequence[tuple[int, Row]]) -> list[Any]:
            places, questions = zip(*batch, strict=True)
            groups = roller.roll(
                questions, settings.group_size, settings.temperature, [seed + place for place in places]
            )
            return list(
                _SIFTED.dump_python(
                    [(at, _sift(each, keep)) for at, each in zip(places, groups, strict=True)], mode="json"
                )
            )

        found = []
        folder.mkdir(parents=True, exist_ok=True)
        with closing(Memo(folder / f"sampled-{accelerator.process_index}.sqlite")) as memo:
            for batch in (mine[start : start + QUESTIONS_AT_ONCE] for start in starts):
                found += _SIFTED.validate_python(memo.recall((seed, batch), partial(sample, batch)))
        sifted = [each for _, each in sorted(gather_object(found), key=lambda each: each[0])]
        if accelerator.is_main_process:
            _write(folder, sifted)
        accelerator.wait_for_everyone()
    counts = checkpoints.read_config(folder, KIND, VERSION, COUNTS)
    accelerator.print(f"{folder.name} kept: " + ", ".join(f"{count} {name}" for name, count in counts["kept"].items()))
    return Distilled(read_rows(folder / TRACES) if counts["kept"]["distinct"] else [], counts["solved"])


def _sift(group: Group, keep: Mapping[str, Filter]) -> Sifted:
    left, counts = group.rollouts, {"sampled": len(group.rollouts)}
    for name, passes in keep.items():
        left = [rollout for rollout in left if passes(group, rollout)]
        counts[name] = len(left)
    row, said = group.row, dict.fromkeys((each.reply.thought.strip(), each.reply.text) for each in left)
    before = (*row.messages[: row.instructions is not None], *asked(row))
    turns = (Turn(role="assistant", thought=thought or None, content=text) for thought, text in said if text)
    traces = [row.model_copy(update={"id": "", "messages": (*before, turn), "rejected": None}) for turn in turns]
    return traces, sum(bool(is_right(row, each.reply)) for each in group.rollouts), counts | {"distinct": len(traces)}


def _write(folder: Path, sifted: Sequence[Sifted]) -> None:
    kept: Counter[str] = Counter()
    for _, _, counts in sifted:
        kept.update(counts)
    write_rows(folder / TRACES, (trace for traces, _, _ in sifted for trace in traces))
    described = {"kept": dict(kept), "solved": [solved for _, solved, _ in sifted]}
    atomic.write(folder / COUNTS, checkpoints.describe(KIND, VERSION, described).encode())

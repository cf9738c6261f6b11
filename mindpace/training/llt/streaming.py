"""Runs one stage over a stream of items, several at once, and keeps count of what it drops."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from mindpace import atomic, checkpoints
from mindpace.errors import MindpaceError
from mindpace.training.llt.items import Item, Preparing, line_of
from mindpace.training.retrying import REFUSED, Dropped

T = TypeVar("T")

KIND, VERSION = "stage counts", 1
KEPT = "kept"
AHEAD = 4  # Items that wait for each thread, so that one slow reply does not leave the others idle.


class Attempts:
    """What was tried for one item."""

    def __init__(self) -> None:
        self.outcomes: list[tuple[str, Dropped | None]] = []

    def __call__(self, what: str, write: Callable[[], T]) -> T | None:
        try:
            written = write()
        except Dropped as dropped:
            self.outcomes.append((what, dropped))
            return None
        if written:
            self.outcomes.append((what, None))
        return written


Step = Callable[[Item, Attempts], list[Item]]


def run_stage(stage: Preparing, step: Step, items: Iterable[Item], file: Path, at_once: int) -> None:
    """The order is kept. `file` appears last and whole, so a stage that has it is done."""

    def work(item: Item) -> tuple[str, list[Item], Attempts]:
        attempts = Attempts()
        made = step(item.changed(done=(*item.done, stage)), attempts) if item.needs(stage) else [item]
        return item.row.id, made, attempts

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    refusals: dict[str, str] = {}
    with (
        atomic.replacing(file) as scratch,
        scratch.open("w", encoding="utf-8") as kept,
        file.with_suffix(".dropped.jsonl").open("w", encoding="utf-8") as log,
        closing(_in_order(work, items, at_once)) as results,
    ):
        for name, made, attempts in track(results, stage, console=Console(stderr=True), transient=True):
            kept.writelines(line_of(item, file.parent) for item in made)
            for what, dropped in attempts.outcomes:
                counts[what][dropped.reason if dropped else KEPT] += 1
                if dropped:
                    note = {"version": VERSION, "id": name, "what": what, "reason": dropped.reason}
                    log.write(json.dumps(note | {"written": dropped.written}, ensure_ascii=False) + "\n")
                    refusals |= {what: dropped.written} if dropped.reason == REFUSED else {}
        for what, refusal in refusals.items():
            if set(counts[what]) == {REFUSED}:
                raise MindpaceError(f"{stage}: every request for {what!r} was refused: {refusal}")
        atomic.write(file.with_suffix(".counts.json"), checkpoints.describe(KIND, VERSION, counts).encode())
    for what, outcomes in counts.items():
        reasons = "".join(f"; {reason}: {count}" for reason, count in outcomes.most_common() if reason != KEPT)
        print(f"{stage}, {what}: kept {outcomes[KEPT]} of {outcomes.total()}{reasons}")


def _in_order(work: Callable[[Item], T], items: Iterable[Item], threads: int) -> Generator[T, None, None]:
    """Unlike `Executor.map`, it reads only a little ahead."""
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > AHEAD * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)  # Replies that are under way are paid for, and so are waited for.

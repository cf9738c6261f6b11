"""`mindpace eval`: read the rows, answer them, score the replies."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs
from rich.console import Console
from rich.progress import track

from mindpace.audio.files import prepare_output
from mindpace.errors import MindpaceError
from mindpace.runtime.brains import Brains, load_brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.answering import REPLY_TOKENS, Answerer
from mindpace.training.evaluation.questions import read_questions
from mindpace.training.evaluation.report import Answered, Scores, as_table, score, write_json
from mindpace.training.rows import Row, Split

REPORTED = {"model", "precision", "device", "recogniser", "instructions", "thought_tokens", "llm_model", "llm_audio"}


def evaluate(
    data: str,
    config: Config,
    *,
    out: Path | None = None,
    split: Split = "test",
    limit: int | None = None,
    max_tokens: int = REPLY_TOKENS,
    load: Callable[[Config], Brains] = load_brains,
) -> Scores:
    rows = read_questions(data, split)[:limit]
    out = out or platformdirs.user_state_path("mindpace") / f"eval-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.json"
    prepare_output(out, (".json",))  # Which also keeps it from replacing the rows.
    brains = load(config)
    think = brains.think_mode(config.think)
    settings = {"data": data, "split": split, **config.model_dump(include=REPORTED)}
    settings |= {"think": think, "hear": brains.ears is not None, "remote": brains.server is not None}
    answerer = Answerer(brains, config, max_tokens)

    def answer(row: Row) -> Answered:
        question = answerer.question(row, think)
        return Answered(row, question.messages[-1].text, answerer.answer(question))

    return score_answers(rows, answer, out, settings | {"max_tokens": max_tokens})


def score_answers(
    rows: Sequence[Row], answer: Callable[[Row], Answered], out: Path | None, settings: dict[str, object]
) -> Scores:
    answered = []
    try:
        for row in track(rows, "Answering", console=Console(stderr=True), transient=True):
            answered.append(answer(row))
    finally:
        if answered and out:  # Ctrl-C keeps what there is.
            write_json(out, settings, answered, complete=len(answered) == len(rows))
    if all(each.reply.failure for each in answered):
        raise MindpaceError(f"every reply failed: {answered[0].reply.failure}")
    scores = score(answered)
    Console().print(as_table(scores))
    if out:
        print(f"The replies are in {out}")
    return scores

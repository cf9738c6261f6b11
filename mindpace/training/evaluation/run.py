"""`mindpace eval` on a model in this process or behind a chat server, with the analyses that ask each row again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.runtime.brains import Brains, load_brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation import gap
from mindpace.training.evaluation.answering import REPLY_TOKENS, Answerer, Sound
from mindpace.training.evaluation.exam import Exam, open_exam
from mindpace.training.evaluation.items import Item
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.report import Answered, Scores
from mindpace.training.rows import Row, Split

REPORTED = {"model", "precision", "device", "recogniser", "instructions", "thought_tokens", "llm_model", "llm_audio"}
ABLATIONS: tuple[Sound, ...] = ("removed", "noise")


@dataclass(frozen=True)
class Analyses:
    ablate: bool = False
    """With the audio removed, and with noise in its place."""
    budgets: Sequence[int] = ()
    """Longest thoughts, in tokens."""
    cues: Sequence[str] = ()
    gap: bool = False
    """From the words alone, and from the sound alone."""


load_without_voice = partial(load_brains, speaks=False)


def evaluate(
    data: str,
    config: Config,
    *,
    out: Path | None = None,
    split: Split = "test",
    limit: int | None = None,
    max_tokens: int = REPLY_TOKENS,
    resume: bool = False,
    judge: Config | None = None,
    analyses: Analyses = Analyses(),
    load: Callable[[Config], Brains] = load_without_voice,
) -> Scores:
    needs_thought = bool(analyses.budgets or analyses.cues)
    if needs_thought and config.think == "off":
        raise MindpaceError("--budget and --cue need a model that thinks, and --think is off")
    if not all(cue.strip() for cue in analyses.cues):
        raise MindpaceError('--cue needs words, such as "Wait"')
    with open_exam(data, out, split, limit, resume, judge) as exam:
        if analyses.ablate and not any(turn.audio for item in exam.items for turn in asked(item.row)):
            raise MindpaceError(f"--ablate needs rows with audio, and {data} has none")
        if analyses.gap and (odd := next((item.row for item in exam.items if not _has_both(_worded(item))), None)):
            raise MindpaceError(f"--gap needs each row's audio with its words as `content`, and {odd.id!r} lacks one")
        weights, brains = find(config.model).digest(), load(config)
        if analyses.gap and not (brains.ears or config.sends_audio):
            raise MindpaceError("--gap needs a model that hears: see --hear")
        think = brains.think_mode(config.think or ("full" if needs_thought else None))
        settings = config.model_dump(include=REPORTED) | {"weights": weights, "max_tokens": max_tokens}
        settings |= {"think": think, "hear": brains.ears is not None, "remote": brains.server is not None}
        settings |= {"ablate": analyses.ablate, "budgets": list(analyses.budgets), "cues": list(analyses.cues)}
        settings["gap"] = analyses.gap
        answerer = Answerer(brains, config, max_tokens)
        return exam.take(lambda item: analyse(answerer, item, think, analyses), settings, retry=True)


def analyse(answerer: Answerer, item: Item, think: Mode, analyses: Analyses) -> tuple[Answered, dict[str, Answered]]:
    """The plain reply, and those under each condition. A reply without a thought gets no cue."""
    question = answerer.question(row := item.row, think)
    plain, others = Answered(row, question.messages[-1].text, answerer.answer(question)), {}
    for sound in ABLATIONS if analyses.ablate else ():
        deaf = answerer.question(row, think, sound)
        others[f"audio: {sound}"] = Answered(row, deaf.messages[-1].text, answerer.answer(deaf))
    if analyses.gap:
        read, heard = answerer.question(_worded(item), think, "typed"), answerer.question(row, think, "alone")
        others[gap.TEXT], reply = replace(plain, reply=answerer.answer(read)), answerer.answer(heard)
        apart = () if answerer.brains.server or reply.failure else answerer.divergence(heard, read, reply)
        others[gap.AUDIO] = Answered(row, heard.messages[-1].text, reply, divergence=apart)
    for budget in analyses.budgets:
        reply = answerer.answer(replace(question, think=think if budget else "off"), budget)
        others[f"budget: {budget}"] = replace(plain, reply=reply)
    for cue in analyses.cues if plain.reply.thought.strip() else ():
        others[f"cue: {cue}"] = replace(plain, reply=answerer.reconsider(question, plain.reply.thought, cue))
    return plain, others


def _worded(item: Item) -> Row:
    """A published set keeps a recording's words beside its row."""
    turns = [
        turn.model_copy(update={"content": turn.content or item.wording}) if turn.audio else turn
        for turn in item.row.messages
    ]
    return item.row.model_copy(update={"messages": tuple(turns)})


def _has_both(row: Row) -> bool:
    recorded = [turn for turn in asked(row) if turn.audio]
    return bool(recorded) and all(turn.content.strip() for turn in recorded)


def score_answers(
    rows: Sequence[Row], answer: Callable[[Row], Answered], out: Path | None, settings: dict[str, object]
) -> Scores:
    return Exam([Item(row) for row in rows], out).take(lambda item: (answer(item.row), {}), settings)

"""The verdicts that Big Bench Audio and VoiceBench leave to a language model."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from pydantic import SecretStr

from mindpace.errors import MindpaceError
from mindpace.runtime.config import Config, load_config
from mindpace.training.evaluation.items import RATING, Item, Verdict
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.rewards.judge import Judge, open_judge

TOP_RATING = 5


@contextmanager
def _as_the_judges() -> Iterator[None]:
    """A fault must name the judge's flags, and not those of the model under test."""
    try:
        yield
    except MindpaceError as error:
        raise MindpaceError(f"the judge: {re.sub('--llm-|setting llm_', '--judge-', str(error))}") from error


@_as_the_judges()
def judge_settings(model: str | None, url: str | None, key: str | None) -> Config | None:
    """Nothing is taken from the settings of the model under test: its server's key must not go to another."""
    if not (model or url):
        return None
    own = {"llm_url": url, "llm_model": model, "llm_key": SecretStr(key) if key else None}
    config = load_config(None, llm_url=url, model=None if url else model, hear=False)
    return config.model_copy(update=own | {"think": "off", "precision": None, "llm_audio": "words"})


def opened(settings: Config) -> AbstractContextManager[Judge]:
    return open_judge(settings, Path(__file__).with_name("prompts"))


@_as_the_judges()
def judged(judge: Judge, item: Item, reply: Reply) -> Verdict:
    """No reply, or no verdict, gets the worst one."""
    texts = {"question": item.wording or None, "reference": item.row.answer, "reply": reply.text}
    answered = bool(reply.text.strip()) and not reply.failure
    if item.row.answer is None:
        rating = judge.ask("rating", _read_rating, (), (), **texts) if answered else 1
        return Verdict(marks={RATING: [(rating or 1) / TOP_RATING]}, unjudged=rating is None)
    right = answered and judge.ask("correct", _read_correct, (), (), **texts)
    return Verdict(bool(right), unjudged=right is None)


def _read_correct(verdict: str) -> bool | None:
    return {"correct": True, "incorrect": False}.get(re.split(r"[.!,]", verdict)[0])


def _read_rating(verdict: str) -> int | None:
    found = re.fullmatch(rf"([1-{TOP_RATING}])(?: ?(?:/|out of) ?{TOP_RATING})?(?:\.(?: .*)?)?", verdict)
    return int(found[1]) if found else None

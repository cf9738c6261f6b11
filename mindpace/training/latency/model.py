"""The cost model: a first packet leaves when the work on it and the end-of-turn wait are both over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from mindpace.core.record import BeforeSound
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError

FEWEST_TURNS = 30
WITNESSES = 5  # No fact about the server rests on fewer turns.
LEAST_SPREAD = 5  # Tokens.
SCATTER = 0.05  # A turn that is off by more than this share pulls no harder on the fit.

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Work:
    """What a reply asked of the server before its first sound. A rollout has it as a served turn does."""

    think: Mode
    input_tokens: int
    before: BeforeSound

    @property
    def written(self) -> int:
        """The tokens that took a pass each."""
        return self.before.thought_tokens - self.before.foreseen_tokens + self.before.reply_tokens

    @property
    def forks(self) -> bool:
        """Whether the speaker had to start a decode of its own. After a full thought, the thinker goes on."""
        return self.before.thought_tokens > 0 and self.think != "full"


@dataclass(frozen=True)
class Turn:
    work: Work
    ready_ms: float
    """When the first sound was ready, whether or not it could leave."""
    first_packet_ms: float


class Costs(NamedTuple):
    """In milliseconds. The last three count from the least that the records had."""

    fixed: float
    token: float
    foreseen_token: float
    fork: float
    phrase_second: float
    token_per_1000_input: float


@dataclass(frozen=True)
class CostModel:
    costs: Costs
    wait_ms: float
    """The median end-of-turn wait. It is 0 if the work nearly always outlasted it."""
    least: Values
    most: Values
    """The range of `_circumstances` in the records."""

    def first_packet_ms(self, work: Work) -> float:
        """The median over callers who get this reply."""
        return max(self.ready_ms(work), self.wait_ms)

    def ready_ms(self, work: Work) -> float:
        return float(_terms([work], self.least, self.most)[0] @ self.costs)


def check_enough(turns: Sequence[Turn]) -> None:
    if len(turns) < FEWEST_TURNS:
        raise MindpaceError(f"the cost model needs {FEWEST_TURNS} spoken turns, and has {len(turns)}")
    written = sorted(turn.work.written for turn in turns)
    few, many = written[WITNESSES - 1], written[-WITNESSES]
    if many - few < LEAST_SPREAD:
        raise MindpaceError(
            f"the turns are too alike to show what a token costs: nearly all wrote {few} to {many} before their "
            "first sound; serve with --think full, and ask questions that need thoughts of different lengths"
        )


def fit(turns: Sequence[Turn]) -> CostModel:
    """Near-absolute loss on log time: errors count as shares, and a stalled turn as little as a slow one."""
    works = [turn.work for turn in turns]
    ready = np.array([turn.ready_ms for turn in turns])
    circumstances = _circumstances(works)
    least, most = circumstances.min(axis=0), circumstances.max(axis=0)
    terms = _terms(works, least, most)
    used = terms.any(axis=0)  # What never varied costs nothing.
    terms, costs = terms[:, used], np.zeros(len(Costs._fields))
    start = (1 + np.median(ready)) / terms.mean(axis=0) / used.sum()
    costs[used] = least_squares(
        lambda costs: np.log1p(terms @ costs) - np.log1p(ready),
        start,
        jac=lambda costs: terms / (1 + terms @ costs)[:, None],
        bounds=(0, np.inf),  # So that more work can never earn a better reward.
        x_scale="jac",
        loss="soft_l1",
        f_scale=SCATTER,
    ).x
    left = np.array([turn.first_packet_ms for turn in turns])
    return CostModel(Costs(*costs.tolist()), _median_wait(ready, left), least, most)


def _circumstances(works: Sequence[Work]) -> Values:
    return np.array([[work.forks, work.before.phrase_ms / 1000, work.input_tokens / 1000] for work in works])


def _terms(works: Sequence[Work], least: Values, most: Values) -> Values:
    """[works, costs]. Only tokens are extrapolated: the other effects are small, and noise would swamp them."""
    forks, phrase, prompt = (np.clip(_circumstances(works), least, most) - least).T
    written, foreseen = np.array([[work.written, work.before.foreseen_tokens] for work in works]).T
    return np.column_stack([np.ones(len(works)), written, foreseen, forks, phrase, written * prompt])


def _median_wait(ready: Values, left: Values) -> float:
    """Slow work hides the wait, so this is the last moment at which half of the replies then ready were held."""
    moments = np.sort(left)
    were_ready = np.searchsorted(np.sort(ready), moments, side="right")
    held = were_ready - np.searchsorted(moments, moments, side="right")
    return float(moments[(held >= WITNESSES) & (2 * held >= were_ready)].max(initial=0))

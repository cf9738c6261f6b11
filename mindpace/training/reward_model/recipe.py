"""Learns from pairs of recordings which delivery is preferred."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import Field
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.measures import proportion
from mindpace.training.loop import fit
from mindpace.training.outcome import conclude
from mindpace.training.reward_model import pairs
from mindpace.training.rewards.acoustic import prosody_reward
from mindpace.training.rewards.bradley_terry import bradley_terry_loss
from mindpace.training.rewards.preference import RewardModel
from mindpace.training.rewards.prosody import Prosody, measure_prosody
from mindpace.training.rows import Row, divided, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings, Size


class Settings(LoopSettings):
    """An example, in `batch_size`, is a pair."""

    width: int = Field(24, ge=1, le=1024)
    centring: float = Field(0.01, ge=0)
    """The weight of keeping a pair's scores about 0. The loss sees their difference, a reward their level."""
    sentences: int = Field(160, ge=4)
    """How many to speak, without --data."""
    recordings: str = ""
    """A folder of people's speech, to make the test pairs from."""


SIZES: dict[Size, Settings] = {
    "tiny": Settings(steps=10, batch_size=4, width=4, sentences=4),
    "cpu": Settings(steps=300, batch_size=32, learning_rate=3e-3, weight_decay=0.1),
    "paper": Settings(steps=5000, batch_size=128, width=128, weight_decay=0.1, sentences=700),
}
CHECKS = 200

Pair = tuple[Prosody, Prosody]
"""The preferred one, and the other."""


def train(run: Run[Settings]) -> None:
    settings, rows = run.settings, _rows(run)
    learnt, checks = map(_measured, divided(rows, CHECKS))
    tests = _measured([row for row in rows if row.split == "test"]) or checks
    model = (RewardModel.load(run.start) if run.start else RewardModel(settings.width)).to(run.device)

    def loss(model: nn.Module, batch: list[Pair]) -> dict[str, Tensor]:
        winners, losers = model([clip for pair in batch for clip in pair]).view(-1, 2).T
        centring = settings.centring * (winners + losers).square().mean()
        return {"loss": bradley_terry_loss(winners, losers) + centring, "accuracy": (winners > losers).float().mean()}

    def evaluate() -> dict[str, float]:
        return {name: value.item() for name, value in loss(model, checks).items()} if checks else {}

    fit(run, model, learnt, loss, evaluate=evaluate, export=lambda: model.save(run.out))
    rewards = {"pair_accuracy": model.reward, "acoustic_pair_accuracy": prosody_reward}
    right = {name: sum(reward(good) > reward(bad) for good, bad in tests) for name, reward in rewards.items()}
    conclude(run, {name: (proportion(count, len(tests)), len(tests)) for name, count in right.items() if tests})


def _rows(run: Run[Settings]) -> list[Row]:
    source, settings = run.data or run.out / "data", run.settings
    with run.accelerator.main_process_first():
        if not run.data and not (source / pairs.ROWS).exists():
            pairs.build(
                source, settings.sentences, Path(settings.recordings) if settings.recordings else None, run.seed
            )
    return read_rows(source, check=_check)


def _check(row: Row) -> None:
    if not (row.rejected and row.rejected.audio and row.messages[-1].audio):
        raise MindpaceError("a pair needs `audio` in its last message and in `rejected`")


def _measured(rows: Sequence[Row]) -> list[Pair]:
    """A pair with a voiceless clip is left out and counted: such a clip scores 0 without the model."""
    measure = cache(lambda path: measure_prosody(read_audio(path, RATE)))
    listed = track(rows, "Measuring prosody", console=Console(stderr=True), disable=not rows)
    found = [(measure(row.messages[-1].audio), measure(row.rejected and row.rejected.audio)) for row in listed]
    voiced = [(good, bad) for good, bad in found if good and bad]
    if len(voiced) < len(rows):
        Console(stderr=True).print(f"Left out {len(rows) - len(voiced)} of {len(rows)} pairs: a clip has no voice")
    return voiced

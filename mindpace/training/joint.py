"""A stage of supervised training on spoken and written rows together, so that neither skill gives way to the other."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from pydantic import Field
from torch import Tensor, nn

from mindpace.errors import MindpaceError
from mindpace.formulation.network import Network
from mindpace.training import dialogues
from mindpace.training.align import clips
from mindpace.training.align.lessons import teach
from mindpace.training.brain import exporter
from mindpace.training.loop import fit
from mindpace.training.losses import joint_sft_loss
from mindpace.training.packing import Lesson, summed_log_probs
from mindpace.training.progress import averaged
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun
from mindpace.training.settings import LoopSettings


class JointSettings(LoopSettings):
    """An example, in `batch_size`, is a spoken row and a written one."""

    micro_batch_size: int | None = Field(2, ge=1)


class Lessons:
    """Makes a row's last reply a lesson. Sound is encoded once, and goes through the adapter with each use."""

    def __init__(self, run: AnyRun, network: Network, rows: Sequence[Row]) -> None:
        self._network = network
        self._sounds: dict[Path, clips.Sound] = {}
        if heard := [row for row in rows if clips.is_spoken(row)]:
            if network.ears is None:
                raise MindpaceError("the rows have audio, and the model has no ears: start from a `train align` run")
            with run.accelerator.main_process_first():
                self._sounds = {
                    path: sound for clip in clips.gather(heard, network.ears) for path, sound in clip.sounds.items()
                }

    def __call__(self, rows: Sequence[Row]) -> list[Lesson]:
        """Those about one sound share its frames."""
        network = self._network
        spoken = [row for row in rows if clips.is_spoken(row)]
        heard = iter(teach(network, clips.Clip(self._sounds, spoken), None, words=True).answers if spoken else ())
        return [next(heard) if clips.is_spoken(row) else self._written(row) for row in rows]

    def _written(self, row: Row) -> Lesson:
        *_, (prompt, turn) = dialogues.replies(self._network.chat, self._network.capacity, row)
        return Lesson(prompt.tokens, dialogues.reply_tokens(self._network.chat, turn))


def tune_jointly(
    run: AnyRun, network: Network, rows: Sequence[Row], held_out: Sequence[Row], settings: JointSettings, stage: str
) -> None:
    lessons = Lessons(run, network, [*rows, *held_out])
    kinds = [kind for spoken in (True, False) if (kind := [row for row in rows if clips.is_spoken(row) == spoken])]
    examples = list(islice(zip(*map(cycle, kinds), strict=True), max(map(len, kinds), default=0)))

    def measure(model: nn.Module, batch: Sequence[Row]) -> tuple[Tensor, Tensor]:
        log_probs = summed_log_probs(model, lessons(batch))
        spoken = log_probs.new_tensor([clips.is_spoken(row) for row in batch]).bool()
        return log_probs[spoken], log_probs[~spoken]

    def loss(model: nn.Module, batch: list[tuple[Row, ...]]) -> dict[str, Tensor]:
        return {"loss": joint_sft_loss(*measure(model, [row for example in batch for row in example]))}

    def evaluate() -> dict[str, float]:
        names = ("audio_loss" if clips.is_spoken(row) else "text_loss" for row in held_out)
        losses = (joint_sft_loss(*measure(network, [row])).item() for row in held_out)
        return averaged([{name: value} for name, value in zip(names, losses, strict=True)])

    export = exporter(run, network, stage)
    fit(run, network, examples, loss, evaluate=evaluate, export=export, stage=stage, settings=settings)

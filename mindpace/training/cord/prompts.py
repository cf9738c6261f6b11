"""A question's two prompts, as serving builds them: of its words alone, and of its sound alone."""

from collections.abc import Sequence

from mindpace.core.conversation import Token
from mindpace.formulation.network import Network
from mindpace.training.align import clips
from mindpace.training.align.lessons import teach
from mindpace.training.dialogues import prompt_for
from mindpace.training.rows import Row, Turn
from mindpace.training.run import AnyRun


class Prompts:
    def __init__(self, run: AnyRun, network: Network, rows: Sequence[Row]) -> None:
        assert network.ears
        self._network = network
        with run.accelerator.main_process_first():
            gathered = clips.gather([*map(_as_lesson, rows)], network.ears)
        self._sounds = {path: sound for clip in gathered for path, sound in clip.sounds.items()}

    def typed(self, row: Row) -> Sequence[Token]:
        messages = [turn.as_message() for turn in row.dialogue]
        return prompt_for(self._network.chat, self._network.capacity, row, messages).tokens

    def heard(self, row: Row) -> Sequence[Token]:
        """Its frames have gradients."""
        return teach(self._network, clips.Clip(self._sounds, [_as_lesson(row)]), None, words=False).answers[0].given


def _as_lesson(row: Row) -> Row:
    """`align` reads rows that end in a reply."""
    return row.model_copy(update={"messages": (*row.messages, Turn(role="assistant", content="."))})

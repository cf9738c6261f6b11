"""The stage that needs no language model: the adapter's listener learns the verdict and the cues as traits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from mindpace.formulation.adapter import Adapter, Listener
from mindpace.formulation.network import Network
from mindpace.training.align import clips, traits
from mindpace.training.hir_sdd.samples import Sample, balanced
from mindpace.training.hir_sdd.settings import Settings
from mindpace.training.hir_sdd.traces import CHANGES, label_row
from mindpace.training.run import Run

# For each task: the word for a clip without its cues, and each cue's. An adapter has room for no more than these.
CUE_WORDS = {
    "pauses": ("smooth", {"unnatural_pauses": "halting", "uniform_word_pauses": "even"}),
    "pitch": ("lively", {"low_style_variation": "flat", "unusual_intonation": "strange"}),
    "pace": ("calm", {"too_fast": "rushed"}),
    "words": ("fluent", {"repeated_words": "repeated"}),
}
ANSWERS = {
    "line": ("clean", *CHANGES),
    **{task: (usual, *words.values()) for task, (usual, words) in CUE_WORDS.items()},
    "verdict": ("real", "fake"),
}
_PLACES = [(task, answer) for task, answers in ANSWERS.items() for answer in answers]
TRAITS = {task: {answer: _PLACES.index((task, answer)) for answer in answers} for task, answers in ANSWERS.items()}


def answers_of(sample: Sample) -> dict[str, str]:
    answers = {"verdict": "fake" if sample.fake else "real", "line": sample.change or "clean"}
    if (cues := sample.cues) is not None:
        for task, (usual, words) in CUE_WORDS.items():
            answers[task] = next((word for cue, word in words.items() if cue in cues), usual)
    return answers


class Hearing:
    """The frozen encoder's features of every clip."""

    def __init__(self, run: Run[Settings], network: Network, samples: Sequence[Sample]) -> None:
        assert network.ears
        self._run = run
        self._network = network
        self._brief = network.ears.served().is_brief(words=True)
        self.adapter = network.ears.adapter if isinstance(network.ears.adapter, Adapter) else None
        """None for a model that was pretrained with ears, whose projector has no traits."""
        asked = [(label_row(sample), answers_of(sample)) for sample in samples]
        rows = [row.model_copy(update={"task": task, "answer": each[task]}) for row, each in asked for task in each]
        with run.accelerator.main_process_first():
            self._clips = {next(iter(clip.sounds)): clip for clip in clips.gather(rows, network.ears)}

    def pooled(self, sample: Sample) -> NDArray[np.float32]:
        """Each feature's mean and spread over the clip."""
        blocks = self._clips[sample.audio].sounds[sample.audio].features(brief=self._brief)
        features = torch.cat([features for features, _ in blocks])
        return torch.cat([features.mean(dim=0), features.std(dim=0)]).numpy()

    def learn(self, train: Sequence[Sample], checks: Sequence[Sample], trial: str = "") -> None:
        """The adapter gets a new listener. That of a named `trial` keeps its files apart."""
        assert self.adapter
        run, narrow = self._run, self.adapter.listener.narrow
        torch.manual_seed(run.seed)
        self.adapter.listener = Listener(narrow.in_features // 2, narrow.out_features).to(run.device)
        examples, held_out = ([self._clips[each.audio] for each in part] for part in (balanced(train), checks))
        traits.standardise(self.adapter, examples[:: max(1, len(examples) // traits.SAMPLE) | 1])
        own = replace(run, out=run.out / "trials" / trial) if trial else run
        traits.learn(own, self.adapter, TRAITS, examples, held_out, run.settings.traits)

    @torch.no_grad()
    def spell(self, *, details: bool) -> None:
        """Without `details`, frames hold only the traits, and so any listener can speak through them."""
        assert self.adapter
        self.adapter.by_trait.zero_().requires_grad_()
        self.adapter.by_detail.zero_().requires_grad_(details)
        self.adapter.by_place.requires_grad_()
        traits.spell(self.adapter, TRAITS, self._network)

"""The first stage, which needs no language model: the adapter learns the answers as traits, and spells them out."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mindpace.formulation.adapter import PLACES, TRAITS, Adapter
from mindpace.formulation.ears import CLOSING
from mindpace.formulation.network import Network
from mindpace.training.align.clips import Clip
from mindpace.training.listening import captions
from mindpace.training.loop import fit
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings

Traits = dict[str, dict[str, int]]
"""For each task, the trait that stands for each of its answers."""

SAMPLE = 256  # Clips from which the features' scale is taken.


def assign(clips: Sequence[Clip]) -> Traits:
    """Tasks whose rows all offer the same few choices get traits, as long as there is room."""
    offered = defaultdict(set)
    for row in (row for clip in clips for row in clip.rows if row.answer in row.choices):
        offered[row.task].add(tuple(sorted(row.choices)))
    traits: Traits = {}
    for task, (choices, *others) in sorted(offered.items()):
        used = sum(map(len, traits.values()))
        if not others and used + len(choices) <= TRAITS and len(traits) < CLOSING - 2:
            traits[task] = {answer: used + index for index, answer in enumerate(choices)}
    return traits


def standardise(adapter: Adapter, clips: Sequence[Clip]) -> None:
    features = torch.cat([_heard(clip) for clip in clips[:SAMPLE]])
    adapter.listener.centre.copy_(features.mean(dim=0))
    adapter.listener.scale.copy_(features.std(dim=0) + 1e-3)


def learn(
    run: Run[Any],
    adapter: Adapter,
    traits: Traits,
    clips: list[Clip],
    checks: list[Clip],
    settings: LoopSettings,
    *,
    words: bool = True,
) -> None:
    """Without its `words`, a clip is heard to its end."""

    def judged(listener: nn.Module, batch: Sequence[Clip]) -> list[tuple[str, Tensor, Tensor]]:
        """For each answer: its task, the logits of its choices in the closing frames, and the right one."""
        heard = [_heard(clip, brief=words).to(run.device) for clip in batch]
        _, logits, _ = listener(pad_sequence(heard, batch_first=True))
        found = []
        for clip, features, own in zip(batch, heard, logits.unbind(), strict=True):
            closing = own[: len(features) // 2][-CLOSING:]
            for task, answer in _answers(clip, traits):
                truth = closing.new_tensor([choice == answer for choice in traits[task]])
                found.append((task, closing[:, list(traits[task].values())], truth))
        return found

    def loss(listener: nn.Module, batch: list[Clip]) -> dict[str, Tensor]:
        pairs = [(logits, truth.expand_as(logits)) for _, logits, truth in judged(listener, batch)]
        logits, truths = (torch.cat([each.flatten() for each in side]) for side in zip(*pairs, strict=True))
        return {"loss": functional.binary_cross_entropy_with_logits(logits, truths)}

    def evaluate() -> dict[str, float]:
        hits = defaultdict(list)
        for start in range(0, len(checks), settings.batch_size):
            for task, logits, truth in judged(adapter.listener, checks[start : start + settings.batch_size]):
                hits[task].append(truth[logits[-1].argmax()].item())
        return {task: fmean(values) for task, values in hits.items()}

    labelled = [clip for clip in clips if _answers(clip, traits)]
    listener = adapter.listener.requires_grad_(True)
    fit(run, listener, labelled, loss, evaluate=evaluate, length=_length, stage="traits", settings=settings)
    listener.requires_grad_(False)


@torch.no_grad()
def spell(adapter: Adapter, traits: Traits, network: Network) -> None:
    """Make each block read as a caption that names the traits: a language model half understands that untrained."""
    table = network.language_model.get_input_embeddings().weight.float()
    adapter.gain.fill_(table.std())

    def embedded(text: str) -> Tensor:
        vectors: Tensor = table[network.chat.encode(text)] / adapter.gain
        return vectors

    before, after = embedded(captions.PREFACE + captions.OPENING), embedded(captions.ENDING)
    slots = []
    for place, answers in enumerate(traits.values(), PLACES - len(after) - len(traits)):
        words = torch.stack([embedded(f" {answer}").mean(dim=0) for answer in answers])
        slots.append(words.mean(dim=0, keepdim=True))
        adapter.by_trait[place, list(answers.values())] = words - slots[-1]
    adapter.by_place.copy_(torch.cat([before, before, *slots, after])[-PLACES:])


def _answers(clip: Clip, traits: Traits) -> list[tuple[str, str]]:
    known = (row for row in clip.rows if len(clip.sounds) == 1 and row.answer in traits.get(row.task, ()))
    return [(row.task, str(row.answer)) for row in known]


def _heard(clip: Clip, *, brief: bool = True) -> Tensor:
    return torch.cat([features for features, _ in next(iter(clip.sounds.values())).features(brief=brief)])


def _length(clip: Clip) -> int:
    return sum(sound.file.stat().st_size for sound in clip.sounds.values())

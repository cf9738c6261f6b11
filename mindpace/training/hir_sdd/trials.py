"""Which clips each model learns from, and which it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random

from mindpace.training.hir_sdd.samples import Sample, has_both

# Our voice was taught by Piper and sounds through the codec, so none of the three is new beside its kin.
KIN = {"piper": {"rvq"}, "codec": {"rvq"}, "rvq": {"piper", "codec"}}


@dataclass(frozen=True)
class Trial:
    name: str
    train: list[Sample]
    tests: list[Sample]
    left_out: str = ""

    @property
    def generators(self) -> set[str]:
        return {sample.generator for sample in self.train if sample.fake}


def plan(samples: Sequence[Sample], folds: int, tests: int, seed: int, *, leave_out: bool) -> list[Trial]:
    """The first is that of the model that is kept. Data that came with splits has no other."""
    if samples[0].split:
        train, held_out = ([sample for sample in samples if sample.split == split] for split in ("train", "test"))
        return [Trial("", train, _some(held_out, tests, seed))]
    trials = [
        Trial(
            f"fold-{fold + 1}",
            [sample for sample in samples if sample.fold != fold],
            _some([sample for sample in samples if sample.fold == fold and not sample.change], tests // folds, seed),
        )
        for fold in range(folds)
    ]
    generators = sorted({sample.generator for sample in samples} - {""}) if leave_out else []
    without = (_without(trial, generator, number) for trial in trials for number, generator in enumerate(generators, 1))
    return [*trials, *(trial for trial in without if has_both(trial.train) and has_both(trial.tests))]


def _without(trial: Trial, generator: str, number: int) -> Trial:
    fakes = [sample for sample in trial.tests if sample.generator == generator]
    reals = [sample for sample in trial.tests if not sample.fake]
    train = [sample for sample in trial.train if sample.generator not in {generator, *KIN.get(generator, ())}]
    tests = [*fakes, *Random(number).sample(reals, min(len(reals), len(fakes)))]
    return Trial(f"{trial.name}-without-{number}", train, tests, generator)


def _some(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Real and fake take turns as long as both last, so that any start of the list has both."""
    mixed = Random(seed).sample(samples, len(samples))
    classes = ([sample for sample in mixed if sample.fake == fake] for fake in (False, True))
    return [sample for turn in zip_longest(*classes) for sample in turn if sample][: max(2, count)]

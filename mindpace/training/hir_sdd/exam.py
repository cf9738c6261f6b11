"""Puts a trial's held-out clips to the model and to the two classifiers, and turns the results into figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.formulation.evidence import Finding
from mindpace.formulation.network import Network
from mindpace.measures import Estimate
from mindpace.training.hir_sdd import metrics, reward
from mindpace.training.hir_sdd.classifier import fit_logistic
from mindpace.training.hir_sdd.hearing import Hearing
from mindpace.training.hir_sdd.matching import nuisances
from mindpace.training.hir_sdd.samples import Sample, has_both
from mindpace.training.hir_sdd.settings import Settings
from mindpace.training.hir_sdd.traces import label_row, reasoning_rows
from mindpace.training.hir_sdd.trials import Trial
from mindpace.training.joint import Lessons
from mindpace.training.packing import summed_log_probs
from mindpace.training.policy.rollouts import Roller
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.verdicts import TOP_GRADE
from mindpace.training.run import Run

SEEN, UNSEEN = "seen generators", "unseen generators"
MODEL, CLASSIFIER, NUISANCES = "hard label", "classifier", "nuisances alone"
DECISIONS = {"accuracy": metrics.accuracy, "balanced accuracy": metrics.balanced_accuracy, "F1": metrics.f1}
IN_A_PASS = 4  # Clips.
ENCODER_PENALTY = 10

Figures = dict[str, tuple[Estimate, int]]


@dataclass(frozen=True)
class Result:
    sample: Sample
    left_out: str
    """By its trial."""
    strangers: frozenset[str]
    """The generators in its trial's test that the training lacked."""
    scores: dict[str, float]


@dataclass(frozen=True)
class Explained:
    sample: Sample
    finding: Finding | None
    grade: float | None


class Exam:
    def __init__(
        self, run: Run[Settings], network: Network, hearing: Hearing, roller: Roller, judge: Judge | None
    ) -> None:
        self._run, self._network, self._roller, self._judge = run, network, roller, judge
        self._pooled = cache(hearing.pooled)
        self._nuisances = cache(lambda sample: nuisances(read_audio(sample.audio, RATE)))

    def score(self, trial: Trial) -> list[Result]:
        def classified(features: Callable[[Sample], object], known: list[Sample], penalty: float) -> list[float]:
            train, tests = (np.array([*map(features, part)]) for part in (known, trial.tests))
            return [*fit_logistic(train, [not sample.fake for sample in known], penalty)(tests)]

        scores = {
            MODEL: self._label_scores(trial.tests),
            CLASSIFIER: classified(self._pooled, trial.train, ENCODER_PENALTY),
            # Grounding scrambles them, which would hide a leak.
            NUISANCES: classified(self._nuisances, [sample for sample in trial.train if not sample.change], 1),
        }
        strangers = frozenset({sample.generator for sample in trial.tests if sample.fake} - trial.generators)
        return [
            Result(sample, trial.left_out, strangers, {name: each[at] for name, each in scores.items()})
            for at, sample in enumerate(trial.tests)
        ]

    def explain(self, samples: Sequence[Sample]) -> list[Explained]:
        groups = self._roller.roll([reasoning_rows(sample)[0] for sample in samples])
        findings = [reward.finding_of(group.rollouts[0], self._run.settings.thought_tokens) for group in groups]
        return [
            Explained(sample, finding, reward.grade(finding, sample, self._judge))
            for sample, finding in zip(samples, findings, strict=True)
        ]

    @torch.no_grad()
    def _label_scores(self, samples: Sequence[Sample]) -> list[float]:
        """lp(Real) - lp(Fake)."""
        rows = [label_row(replace(sample, fake=fake)) for sample in samples for fake in (False, True)]
        lessons, size = Lessons(self._run, self._network, rows), 2 * IN_A_PASS
        passes = [summed_log_probs(self._network, lessons(rows[at : at + size])) for at in range(0, len(rows), size)]
        real, fake = torch.cat(passes).reshape(-1, 2).T
        return [*(real - fake).tolist()]


def score_figures(results: Sequence[Result]) -> Figures:
    figures: Figures = {}
    for group, chosen in _groups(results):
        if has_both(samples := [result.sample for result in chosen]):
            for system in (MODEL, CLASSIFIER):
                for name, metric in (DECISIONS | {"EER": metrics.equal_error_rate}).items():
                    scores = [result.scores[system] for result in chosen]
                    figures[f"{group}, {system}, {name}"] = metrics.estimate(metric, samples, scores), len(chosen)
    whole = [result for result in results if not result.left_out]
    samples, scores = [result.sample for result in whole], [result.scores[NUISANCES] for result in whole]
    by_nuisances = metrics.estimate(metrics.balanced_accuracy, samples, scores)
    return figures | {f"{NUISANCES}, balanced accuracy": (by_nuisances, len(whole))}


def reasoning_figures(outputs: Sequence[Explained], name: str) -> Figures:
    """An output that is not well formed counts as wrong, and shares no cue."""

    def said(output: Explained) -> float:
        fake = output.finding.fake if output.finding else not output.sample.fake
        return -1 if fake else 1

    def overlap(output: Explained) -> float | None:
        if (cues := output.sample.cues) is None:
            return None
        return metrics.jaccard(output.finding.cues, cues) if output.finding else 0

    measured: dict[str, tuple[metrics.Metric, Callable[[Explained], float | None]]] = {
        **{label: (metric, said) for label, metric in DECISIONS.items()},
        "well formed": (metrics.mean, lambda output: output.finding is not None),
    }
    if any(output.sample.fake and output.sample.traces for output in outputs):  # Else naming no cue would be perfect.
        measured |= {
            "cue Jaccard": (metrics.mean, overlap),
            "cue Jaccard on fakes": (metrics.mean, lambda output: overlap(output) if output.sample.fake else None),
            "judge score": (metrics.mean, lambda output: output.grade and output.grade / TOP_GRADE),
        }
    figures: Figures = {}
    for label, (metric, value_of) in measured.items():
        if known := [(output.sample, value) for output in outputs if (value := value_of(output)) is not None]:
            figures[f"{name}, {label}"] = metrics.estimate(metric, *zip(*known, strict=True)), len(known)
    return figures


def error_on(group: str, figures: Figures) -> Estimate | None:
    found = figures.get(f"{group}, {MODEL}, balanced accuracy")
    return Estimate(1 - found[0].value, 1 - found[0].high, 1 - found[0].low) if found else None


def _groups(results: Sequence[Result]) -> Iterator[tuple[str, list[Result]]]:
    """Each has some of the fakes, and the real clips of the same trials."""
    seen = [each for each in results if not each.left_out and not (each.sample.fake and _is_strange(each))]
    yield SEEN, seen
    yield "same speaker", [each for each in seen if each.sample.same_speaker or not each.sample.fake]
    yield "no injected cue", [each for each in seen if each.sample.plain or not each.sample.fake]
    unseen = [each for each in results if each.strangers and (_is_strange(each) or not each.sample.fake)]
    yield UNSEEN, unseen
    for generator in sorted({generator for each in unseen for generator in each.strangers} - {""}):
        among = [each for each in unseen if generator in each.strangers]
        yield (
            f"unseen {generator}",
            [each for each in among if each.sample.generator == generator or not each.sample.fake],
        )


def _is_strange(result: Result) -> bool:
    return result.sample.generator in result.strangers

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mindpace.formulation.evidence import Finding
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.hir_sdd import exam, metrics, reward
from mindpace.training.hir_sdd.classifier import calibration, fit_logistic
from mindpace.training.hir_sdd.samples import Sample, dealt
from mindpace.training.hir_sdd.traces import SENTENCES, described
from mindpace.training.hir_sdd.trials import plan
from mindpace.training.losses import group_advantages
from mindpace.training.policy.rollouts import Rollout
from mindpace.training.rewards.judge import Judge
from tests.scripted import ScriptedModel

FLAT = described(True, {"low_style_variation"})
FAKE = Sample(Path("fake.wav"), True, "ann", "1", traces=(FLAT,))
CLIPS = [
    Sample(Path(f"{speaker}{generator}{take}"), bool(generator), speaker, f"{speaker}{take}", generator)
    for speaker in "abcdef"
    for generator in ("", "x", "y")
    for take in range(3)
]


def test_the_published_oracles():
    real, scores = np.arange(8) < 4, np.array([0.9, 0.8, 0.6, 0.3, 0.7, 0.4, 0.2, 0.1])
    assert metrics.equal_error_rate(real, scores) == pytest.approx(0.25)
    assert (metrics.jaccard({1, 4, 9}, {4, 5, 9}), metrics.jaccard((), ())) == (0.5, 1)
    rewards = [reward.total(*case) for case in ((1, 1, 8), (1, 1, 5), (1, 0, 6), (0, 0, 0), (1, 1, 10), (1, 0, 2))]
    assert rewards == pytest.approx([0.98, 0.95, 0.26, 0, 1, 0.22])
    assert group_advantages(rewards) == pytest.approx([0.9884, 0.9163, -0.7403, -1.3645, 1.0364, -0.8363], abs=1e-4)


def test_real_is_the_positive_class():
    real, scores = np.arange(6) < 2, np.array([1.0, -1, 1, -1, -1, -1])
    found = [metric(real, scores) for metric in (metrics.accuracy, metrics.balanced_accuracy, metrics.f1)]
    assert found == pytest.approx([4 / 6, 0.625, 0.5])


@pytest.mark.parametrize(
    ("scores", "rate"), [([3, 2, 1, 0], 0), ([0, 1, 2, 3], 1), ([1, 1, 1, 1], 0.5), ([2, 1, 1, 0], 0.25)]
)
def test_the_equal_error_rate_at_its_edges(scores, rate):
    assert metrics.equal_error_rate(np.arange(4) < 2, np.array(scores, float)) == pytest.approx(rate)


def test_an_interval_is_wider_when_the_errors_are_one_speakers():
    def interval(is_wrong):
        scores = [1 if clip.fake == is_wrong(number, clip) else -1 for number, clip in enumerate(many)]
        return metrics.estimate(metrics.accuracy, many, scores)

    many = [replace(clip, source=str(number)) for number, clip in enumerate(CLIPS * 4)]
    spread, bunched = interval(lambda number, _: number % 6 == 0), interval(lambda _, clip: clip.speaker == "a")
    assert spread.value == pytest.approx(bunched.value)
    assert bunched.low < spread.low - 0.1
    assert interval(lambda *_: False).low < 1


def test_calibration_recovers_the_odds_whatever_the_share_of_fakes():
    random, real = np.random.default_rng(0), np.arange(8000) < 1600
    scores = random.normal(np.where(real, 4, 2), 1)  # The true log-odds are 2 * score - 6.
    assert calibration(scores, real) == pytest.approx((2, -6), rel=0.1)
    assert calibration(-scores, real) == (0, 0)
    assert fit_logistic(np.stack([scores, 0 * scores], axis=1), real)([[5, 0]])[0] > 2


def test_no_trial_hears_its_test_speakers_or_its_left_out_generator():
    clips = dealt([*CLIPS, *(replace(clip, change="gap") for clip in CLIPS)], 3, seed=0)
    trials = plan(clips, 3, 1000, 0, leave_out=True)
    assert len(trials) == 9
    for trial in trials:
        assert not {clip.speaker for clip in trial.train} & {clip.speaker for clip in trial.tests}
        assert trial.left_out not in trial.generators
        assert not any(clip.change for clip in trial.tests)
    assert sorted(clip.audio for trial in trials[:3] for clip in trial.tests) == sorted(clip.audio for clip in CLIPS)


def test_each_figure_counts_its_own_fakes():
    def result(clip, left_out):
        score = -1 if clip.fake and not (left_out == clip.generator == "y") else 1
        scores = dict.fromkeys((exam.MODEL, exam.CLASSIFIER, exam.NUISANCES), score)
        return exam.Result(clip, left_out, frozenset({left_out} - {""}), scores)

    trials = plan(dealt(CLIPS, 2, seed=0), 2, 1000, 0, leave_out=True)
    figures = exam.score_figures([result(clip, trial.left_out) for trial in trials for clip in trial.tests])
    found = {name.partition(",")[0]: (e.value, cases) for name, (e, cases) in figures.items() if "label, bal" in name}
    assert found == {exam.SEEN: (1, 54), exam.UNSEEN: (0.75, 72), "unseen x": (1, 36), "unseen y": (0.5, 36)}
    assert exam.error_on(exam.UNSEEN, figures).value == 0.25


def test_a_malformed_output_is_wrong_and_shares_no_cue():
    real = Sample(Path("real.wav"), False, "ann", "1")
    more = described(True, {"low_style_variation", "too_fast"})
    figures = exam.reasoning_figures([exam.Explained(FAKE, more, 8), exam.Explained(real, None, 0)], "r")
    assert {name: estimate.value for name, (estimate, _) in figures.items()} == {
        "r, accuracy": 0.5,
        "r, balanced accuracy": 0.5,
        "r, F1": 0,
        "r, well formed": 0.5,
        "r, cue Jaccard": 0.25,
        "r, cue Jaccard on fakes": 0.5,
        "r, judge score": 0.4,
    }


def test_the_rules_give_full_marks_only_to_the_truth():
    for truth in (described(False), *(described(True, {cue}) for cue in SENTENCES)):
        assert reward.grade(truth, replace(FAKE, fake=truth.fake, traces=(truth,)), None) == 10
    assert reward.grade(described(True, {"too_fast"}), FAKE, None) == 5
    assert reward.grade(Finding(FLAT.thought, ("too_fast",), True), FAKE, None) == 7.5
    assert reward.grade(FLAT, replace(FAKE, change="noise"), None) == 7.5
    assert reward.grade(None, FAKE, None) == 0


def test_a_judge_grades_four_criteria_against_the_listeners_note():
    model = ScriptedModel()
    model.reply = lambda prompt: "Verdict: 10" if FLAT.thought in prompt and "by ear" not in prompt else "Verdict: 2"
    assert reward.grade(described(True, {"too_fast"}), FAKE, Judge(model)) == pytest.approx(8)
    model.reply = "Verdict: fine"
    assert reward.grade(FLAT, FAKE, Judge(model)) is None


def test_a_thought_that_had_to_be_closed_is_not_well_formed():
    rollout = Rollout(Reply(FLAT.conclusion, FLAT.thought), FLAT.conclusion, 12, 20, None, [], None, None, [])
    assert (reward.finding_of(rollout, 13), reward.finding_of(rollout, 12)) == (FLAT, None)

"""The score and the networks: any way of cutting a sentence gives what the whole would."""

import numpy as np
import pytest
import torch

from mindpace.articulation.score import NOTE, Score
from mindpace.articulation.timing import FRAME, POINT, RATE, STEP, place_steps
from tests.articulation.tiny import DESIGN, SHAPE, random_network


def random_notes(count, seed=0):
    random, notes = np.random.default_rng(seed), np.zeros(count, NOTE)
    notes["phoneme"] = random.integers(1, len(DESIGN.symbols), count)
    notes["duration"] = random.integers(200, 3000, count)
    notes["pitch"] = random.uniform(7, 8, count)
    notes["energy"] = random.uniform(-50, -15, count)
    return notes


def score_of(notes):
    score = Score(SHAPE.phoneme_reach, SHAPE.frame_reach)
    score.extend(notes, 0, len(notes))
    score.finish()
    return score


@torch.no_grad()
def latents(network, score, frames):
    window = {name: torch.from_numpy(array)[None] for name, array in score.sound(frames).items()}
    return network.acoustics(speaker=torch.tensor([1]), **window)[0, -frames:]


def test_steps_know_their_phoneme_and_their_place_in_it():
    owners, places = place_steps(np.array([STEP + 100, 50, 3 * STEP], np.float32), start=0, frames=1)
    assert owners.tolist() == [[0, 2, 2, 2]]
    assert places[0, :2].tolist() == [[240, 340], [90, 1350]]


@pytest.mark.parametrize("frames", [1, 3, 10])
def test_windows_give_the_latents_of_the_whole_sentence(frames):
    network, whole, cut = random_network(), score_of(random_notes(90)), score_of(random_notes(90))
    pieces = []
    while cut.ready:
        pieces.append(latents(network, cut, min(frames, cut.ready)))
    torch.testing.assert_close(torch.cat(pieces), latents(network, whole, whole.ready), atol=1e-3, rtol=0)
    assert len(cut.settled) < 20


@torch.no_grad()
def test_prosody_reaches_as_far_as_its_shape_says():
    prosody, phonemes = random_network().prosody, torch.ones(1, 60, dtype=torch.int64)
    changed = phonemes.index_fill(1, torch.tensor(30), 2)
    moved = prosody(phonemes, torch.tensor([0]))[0] != prosody(changed, torch.tensor([0]))[0]
    assert moved[0].nonzero().flatten().tolist() == list(range(30 - SHAPE.prosody_reach, 31 + SHAPE.prosody_reach))


def test_pitch_and_phase_run_on_across_a_join_where_the_plan_has_changed():
    first, second = np.zeros(12, NOTE), np.zeros(40, NOTE)
    first["duration"], second["duration"] = 1000, 1000
    first["pitch"], second["pitch"] = 7.5, 8
    score = Score(past_notes=50, past_frames=50)
    score.extend(first, context=0, count=10)
    assert score.ready == 10_000 // FRAME
    score.sound(score.ready)
    score.extend(second, context=10, count=30)
    window = score.sound(score.ready)
    pitch, phase = window["pitch"].ravel(), window["phase"].ravel()

    assert (pitch[0], pitch[-1]) == pytest.approx((7.5, 8), abs=0.01)
    assert np.abs(np.diff(pitch)).max() < 0.015  # With no glide, the step alone would make it 0.03.
    np.testing.assert_allclose(np.diff(phase) % (2 * np.pi), 2 * np.pi * 2 ** pitch[1:] * POINT / RATE, atol=1e-3)


def test_unknown_phonemes_get_stand_ins():
    design = DESIGN.model_copy(update={"symbols": " .kə"})
    assert design.numbers("kxʘ!(").tolist() == [3, 3, 4, 2, 1]

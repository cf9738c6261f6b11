import json
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np
import pytest

from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.pitch import track_pitch
from mindpace.errors import MindpaceError
from mindpace.formulation.evidence import parse_parts
from mindpace.training.hir_sdd import annotations, injection, matching, pairs
from mindpace.training.hir_sdd.corpora import read_labelled
from mindpace.training.hir_sdd.generators import Generators, Original
from mindpace.training.hir_sdd.grounding import grounded, perturbed
from mindpace.training.hir_sdd.samples import Sample, read_samples, write_samples
from mindpace.training.hir_sdd.traces import CHANGES, reasoning_rows
from mindpace.training.listening.scenes import filtered
from mindpace.training.teachers import Memo, Teacher, TeacherChoice
from tests.formulation.mock_llm import mock_llm, says
from tests.formulation.tiny_ears import hiss

RATE = 16_000
TEXT = "Many people wonder whether morning trains will leave before seven, although nobody ever really knows."


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def facts(samples):
    return [(each.audio.name, each.fake, each.speaker, each.generator, each.split) for each in samples]


@pytest.mark.parametrize(
    "lines",
    [
        ["S1 U1 - - bonafide", "S2 U2 - A07 spoof"],
        ["S1 U1 alaw ita_tx bonafide bonafide notrim eval", "S2 U2 ulaw sin_tx A07 spoof notrim eval"],
        ["S1 U1 F - - - - bonafide bonafide -", "S2 U2 M - - - AC3 A07 spoof -"],
        ["\ufeff", "s1\tu1\t-\t-\tBonafide\r", "\r", "S2,U2.flac,-,a07,SPOOF\r"],
    ],
)
def test_each_years_protocol_reads_alike(tmp_path, lines):
    touch(tmp_path, "flac/U1.flac", "flac/U2.flac", "protocols/README.txt")
    (protocol := tmp_path / "protocols/list.txt").write_text("\n".join(lines))
    expected = [("U1.flac", False, "s1", "", None), ("U2.flac", True, "s2", "A07", None)]
    assert facts(read_labelled(tmp_path)) == facts(read_labelled(protocol)) == expected


def test_protocols_name_the_splits_and_their_faults_name_the_line(tmp_path, capsys):
    touch(tmp_path, "T1.flac", "D1.flac")
    for name, utterance in ("cm.train.trn", "T1"), ("cm.dev.trl", "D1"), ("cm.eval.trl", "E1"):
        (tmp_path / f"{name}.txt").write_text(f"S1 {utterance} - - bonafide\n")
    assert {each.source: each.split for each in read_labelled(tmp_path)} == {"t1": "train", "d1": "test"}
    assert "cm.eval.trl.txt is left out" in capsys.readouterr().err
    (tmp_path / "cm.train.trn.txt").write_text("S1 T1 - - bonafide\nS1 T2 - - bonafide\nS1 T1\nS1 D1 - - bonafide\n")
    with pytest.raises(
        MindpaceError, match=r"(?s)txt:2: there is no audio.*txt:3: expected.*txt:4: D1 is listed twice"
    ):
        read_labelled(tmp_path)


def test_folders_give_class_generator_speaker_and_split(tmp_path):
    touch(tmp_path, "Train/Real/ann/1.WAV", "Train/fake/xtts/bob_2.mp3", "test/real/LJ002-1.flac", "test/FAKE/7-1.ogg")
    assert facts(read_labelled(tmp_path)) == [
        ("1.WAV", False, "ann", "", "train"),
        ("bob_2.mp3", True, "bob", "xtts", "train"),
        ("7-1.ogg", True, "7", "", "test"),
        ("LJ002-1.flac", False, "ljspeech", "", "test"),
    ]
    touch(tmp_path, "stray.wav")
    with pytest.raises(MindpaceError, match=r"stray\.wav is in neither"):
        read_labelled(tmp_path)


CLIPS = [Sample(Path("real/a.wav"), False, "a", "real/a.wav"), Sample(Path("fake/b.wav"), True, "b", "fake/b.wav")]


def noted(tmp_path, *changes):
    usual = {"clip": "b", "annotator": "ann", "verdict": "Fake", "cues": [9], "comment": "A tinny ring throughout."}
    (file := tmp_path / "notes.jsonl").write_text("\r\n".join(json.dumps(usual | each) for each in changes))
    return annotations.read_annotations(file, CLIPS)


def test_annotations_are_filtered_by_annotator_verdict_and_comment(tmp_path):
    wrong = {"verdict": "real", "cues": []}
    kept = {"clip": "Fake\\B.wav", "cues": ["Too fast", 9], "comment": "It is </think> rushed\nand tinny."}
    bob = [{"annotator": "bob"} | each for each in ({}, {}, wrong)]
    found = annotations.filtered(noted(tmp_path, kept, wrong, {"comment": "fake fake fake"}, {"cues": []}, *bob))
    assert found.grades == {"ann": "medium", "bob": "dropped"}
    assert found.dropped == Counter(
        {"unreliable annotator": 3, "wrong verdict": 1, "perfunctory comment": 1, "cues do not fit the verdict": 1}
    )
    real, fake = annotations.with_traces(CLIPS, found.kept, None)
    (reply,) = (row.messages[-1] for row in reasoning_rows(fake))
    assert parse_parts(reply.thought, reply.content).cues == ("atypical_timbre", "too_fast")
    assert (real.traces, real.cues) == ((), frozenset())
    with pytest.raises(MindpaceError, match=r"(?s):1: clip: 0 recordings.*:2: cues: '15'.*:3: verdict"):
        noted(tmp_path, {"clip": "c"}, {"cues": [15]}, {"verdict": "unsure"})


def test_a_teacher_rewrites_each_comment_once(tmp_path):
    notes = noted(tmp_path, *[{"comment": 'Голос звучит "металлически".'}] * 2)
    with mock_llm() as server, closing(Memo(tmp_path / "memo")) as memo:
        server.scripts.append(says("The voice sounds metallic."))
        with closing(Teacher(TeacherChoice(url=server.url, model="any"), memo)) as teacher:
            _, fake = annotations.with_traces(CLIPS, notes, teacher)
    assert [trace.thought for trace in fake.traces] == ["The voice sounds metallic."] * 2
    (request,) = server.requests
    assert '"Голос звучит \\"металлически\\"."' in request.body["messages"][-1]["content"]


@pytest.fixture(scope="module")
def said():
    return Generators(0).make("espeak", Original(hiss(1), TEXT, "ann", fold=0))


def gaps(audio):
    """The lengths in seconds of its digital silences, above a tenth."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], audio == 0, [0]])))
    return [length for length in (edges[1::2] - edges[::2]) / RATE if length > 0.1]


def test_each_injected_cue_can_be_measured(said):
    def injected(cue):
        audio, held = injection.inject(said.audio[: 3 * RATE] + hiss(3) / 1000, said.words, {cue}, 3 * RATE, Random(0))
        assert held == {cue}
        return audio

    def swing(audio):
        return np.subtract(*np.nanpercentile(np.log2(track_pitch(audio, RATE)), [90, 10]))

    assert swing(injected(injection.FLAT)) < swing(said.audio[: 3 * RATE]) / 3
    assert len(injected(injection.HASTE)) / RATE == pytest.approx(3 / 1.7, abs=0.02)
    (odd,), even = gaps(injected(injection.ODD_PAUSE)), gaps(injected(injection.EVEN_PAUSES))
    assert odd >= 0.6
    assert len(even) >= 3 and np.ptp(even[:-1]) < 0.001
    repeated = injected(injection.REPEAT)
    assert len(set(repeated.tolist())) < 0.9 * len(repeated)


def test_a_cue_that_cannot_be_injected_is_not_claimed():
    cues = {injection.FLAT, injection.ODD_PAUSE}
    assert injection.inject(hiss(2), (), cues, 2 * RATE, Random(0))[1] == set()


def test_pairs_share_their_conditions_and_keep_a_speaker_in_one_fold(said, tmp_path):
    muffled = filtered(said.audio + hiss(len(said.audio) / RATE) / 30, [3500, 4000], [-20, -80])
    originals = [Original(muffled, TEXT, speaker, fold=0) for speaker in ("ann", "bob")]
    settings = pairs.PairSettings(count=16, generators=("espeak",), plain=0.5)
    write_samples(tmp_path, pairs.build(tmp_path, originals, Generators(0), settings, seconds=3, folds=2, seed=0))
    samples = read_samples(tmp_path)
    assert Counter((each.speaker, each.fake) for each in samples).most_common()[-1][1] == 8
    assert len({(each.speaker, each.fold) for each in samples}) == len({each.fold for each in samples}) == 2
    assert {each.plain for each in samples if each.fake} == {False, True}
    assert all(each.plain == (each.cues == {"atypical_timbre"}) for each in samples)
    real, fake = (
        np.mean([matching.nuisances(read_audio(each.audio, RATE)) for each in samples[start::2]], axis=0)
        for start in (0, 1)
    )
    # Seconds, the log of the level, the floor in decibels, and the log of the share of treble.
    assert np.all(np.abs(real - fake)[[0, 1, 2, 6]] < [0.2, 0.05, 3, 0.5])
    with pytest.raises(MindpaceError, match="3 folds need as many speakers"):
        pairs.build(tmp_path, originals, Generators(0), settings, seconds=3, folds=3, seed=0)


def test_grounding_is_seeded_in_range_and_mentioned(tmp_path):
    audio = hiss(3)
    for seed in range(10):
        noisy, masked, louder = (perturbed(audio, change, Random(seed)) for change in CHANGES)
        assert 9.9 < 20 * np.log10(audio.std() / (noisy - audio).std()) < 30.1
        assert 0.199 < gaps(masked)[0] <= 1
        assert abs(20 * np.log10(louder[-1] / audio[-1])) == pytest.approx(6, abs=0.01)
    write_audio(tmp_path / "clip.wav", audio, RATE)
    clips = [Sample(tmp_path / "clip.wav", False, "ann", "1")] * 12
    first, second = (grounded(clips, tmp_path / name, 1, seed=3) for name in "ab")
    assert [each.audio.read_bytes() for each in first] == [each.audio.read_bytes() for each in second]
    assert {each.change for each in first} == CHANGES.keys()
    assert all(CHANGES[each.change] in reasoning_rows(each)[0].messages[-1].thought for each in first)

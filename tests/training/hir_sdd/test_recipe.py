import json
import subprocess
import sys

import numpy as np
import pytest

from mindpace import models
from mindpace.audio.files import read_audio, write_audio
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation.detector_card import read_card
from mindpace.formulation.fake_detector import load_fake_detector
from mindpace.runtime.examination import UNKNOWN, prepared
from mindpace.training import journal, recipes
from mindpace.training.hir_sdd import exam
from tests.formulation.tiny_ears import ROOMY, hiss, random_qwen, random_whisper
from tests.formulation.tiny_models import random_model

BRIEF = "threads=1 steps=1 hard_label.steps=1 reasoning.steps=1 grounding.steps=1 thought_tokens=4 max_tokens=4"


@pytest.fixture
def data(tmp_path, monkeypatch, tone_voice):
    """Real voices hiss, and fakes hum."""
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(journal, "plot", lambda out: None)
    for number in range(8):
        noise, speaker = hiss(0.7, number), "abcd"[number // 2]
        hum = noise / 10 + 0.2 * np.sin(np.arange(len(noise)) * (0.2 + number / 100), dtype=np.float32)
        write_audio(tmp_path / f"data/real/{speaker}_{number}.wav", noise, 16_000)
        write_audio(tmp_path / f"data/fake/{'xy'[number % 2]}/{speaker}_{number}.flac", hum, 16_000)
    return tmp_path / "data"


def result(out):
    return json.loads((out / "result.json").read_text())["config"]


def test_a_run_is_served_as_it_was_measured_and_resumes_to_the_same_end(data, tmp_path, monkeypatch):
    scored, real = [], exam.Exam.score
    monkeypatch.setattr(exam.Exam, "score", lambda *given: scored.append(real(*given)) or scored[-1])
    notes = ({"clip": file.name, "annotator": "ann", "verdict": "fake", "cues": [5]} for file in data.rglob("*.flac"))
    (data / "annotations.jsonl").write_text("\n".join(json.dumps(each | {"comment": "It is flat."}) for each in notes))
    out, base = tmp_path / "run", str(random_model(tmp_path / "base", **ROOMY))
    own = f"ears.encoder={random_whisper(tmp_path / 'whisper')} lora.first_layer=0 leave_out=true tests=16"
    recipes.train("hir-sdd", out=out, size="tiny", data=data, model=base, assignments=f"{BRIEF} {own}".split())

    stages = [each["stage"] for each in journal.read(out) if each["step"]]
    assert stages == ["traits", "hard-label", "reasoning", "grounding", "grpo"]
    figures, card = result(out), read_card(out)
    assert figures["unseen y, classifier, balanced accuracy"]["value"] == 1
    assert {"seen generators, hard label, EER", "reasoning, cue Jaccard on fakes"} < figures.keys()
    assert (card.data, card.clips, card.speakers, card.generators) == ("data", 8, 2, ("x", "y"))
    assert card.unseen_error.value == 1 - figures["unseen generators, hard label, balanced accuracy"]["value"]

    detector = load_fake_detector(out, 1, "fp32")
    for each in scored[0][:2]:
        score, finding = finish(detector.examine(prepared(read_audio(each.sample.audio, 16_000), card.seconds)))
        assert (score, finding) == (pytest.approx(each.scores[exam.MODEL], abs=0.02), None)

    recipes.train("hir-sdd", out=out, resume=True)
    assert (result(out), read_card(out)) == (figures, card)
    (out / "model.safetensors").write_bytes((out / "reasoning/model.safetensors").read_bytes())
    with pytest.raises(MindpaceError, match="not those that its detector"):
        read_card(out)


def test_the_paper_size_runs_on_a_tiny_omni_model_with_an_asvspoof_protocol(data, tmp_path):
    real, fakes = sorted(data.rglob("*.wav")), sorted(data.rglob("*.flac"))
    for split, start, attack in ("train", 0, "A01"), ("eval", 4, "A17"):
        lines = [f"{split} {file.stem} - - bonafide" for file in real[start : start + 2]]
        for file in fakes[start : start + 3]:
            lines.append(f"{split} {file.rename(file.with_stem(f'f{file.stem}')).stem} - {attack} spoof")
        (data / f"cm.{split}.txt").write_text("\n".join(lines))
    for file in data.rglob("[a-d]*.flac"):
        file.unlink()
    model, small = str(random_qwen(tmp_path / "qwen", "qwen2_5_omni")), f"{BRIEF} batch_size=1 checks=2"
    recipes.train("hir-sdd", out=tmp_path / "run", size="paper", data=data, model=model, assignments=small.split())
    card, figures = read_card(tmp_path / "run"), result(tmp_path / "run")
    assert (card.seconds, card.generators, card.seen_error) == (10, ("A01",), None)
    assert figures["unseen A17, hard label, EER"]["cases"] == 5
    assert not any("Jaccard" in name or "judge" in name for name in figures)


def test_data_that_cannot_be_learnt_from_is_named_and_leaves_no_run(data, tmp_path):
    out, base = tmp_path / "run", str(random_model(tmp_path / "base", **ROOMY))
    own = [f"ears.encoder={random_whisper(tmp_path / 'whisper')}", "lora.first_layer=0"]
    (data / "real/a_9.wav").write_text("no sound")
    for given, settings, cause in (
        (None, [], "needs real speech"),
        (data / "fake", [], "holds no ASVspoof protocol"),
        (data, ["folds=10"], "at least 10 real and 10 fake"),
        (data, [], r"a_9\.wav: it is damaged"),
    ):
        with pytest.raises(MindpaceError, match=cause):
            recipes.train("hir-sdd", out=out, data=given, model=base, assignments=own + settings)
        assert not out.exists()


@pytest.mark.models
def test_a_tiny_run_detects_without_torch_and_claims_nothing(tmp_path):
    recipes.train("hir-sdd", out=tmp_path / "run", size="tiny")
    code = "import sys, mindpace.cli; mindpace.cli.app(standalone_mode=False); print('torch' in sys.modules)"
    arguments = ["detect", tmp_path / "run/data/real/00000.wav", "--model", tmp_path / "run", "--json"]
    line, has_torch = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()
    report = json.loads(line)
    assert (report["verdict"], report["detector"]["speakers"], has_torch) == (UNKNOWN, 0, "False")
    assert "not well formed" in report["reasoning"] and 0 <= report["score"] <= 1

"""`mindpace detect`: examines files, and prints what was found."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation.choices import Precision
from mindpace.formulation.detector_card import Card
from mindpace.formulation.fake_detector import load_fake_detector
from mindpace.measures import Estimate
from mindpace.runtime.config import usable_cores
from mindpace.runtime.examination import Opinion, Report, examine
from mindpace.runtime.vad import Silero

VERSION = 1
SHOWN = {"data", "clips", "speakers", "generators", "seen_error", "unseen_error"}


def detect_files(files: Sequence[Path], model: Path, precision: Precision | None, device: str, *, as_json: bool) -> int:
    """Returns how many could not be read."""
    detector, speech = load_fake_detector(model, usable_cores(), precision, device), Silero()
    if not as_json:
        _show(*_about(detector.card))
    unread = 0
    for file in files:
        about = {"version": VERSION, "file": str(file)}
        try:
            audio = read_audio(file, RATE)
        except MindpaceError as error:
            unread += 1
            print(_plain(f"mindpace: {error}"), file=sys.stderr)
            if as_json:
                print(json.dumps(about | {"error": str(error)}), flush=True)
            continue
        report = finish(examine(detector, speech, audio))
        if as_json:
            trust = detector.card.model_dump(mode="json", include=SHOWN)
            print(json.dumps(about | report.model_dump(mode="json") | {"detector": trust}), flush=True)
        else:
            _show("", *_described(file, report))
    return unread


def _about(card: Card) -> list[str]:
    def error(estimate: Estimate | None) -> str:
        if estimate is None:
            return "not measured"
        return f"{estimate.value:.0%} (95% interval: {estimate.low:.0%} to {estimate.high:.0%})"

    fakes = ", ".join(card.generators) or "unnamed generators"
    speakers = "speakers who may also be in its test" if card.speakers is None else f"{card.speakers} real speakers"
    return [
        f"Trained on {card.data}: {card.clips} clips, {speakers}, and fakes from {fakes}.",
        f"Its score's error on those generators: {error(card.seen_error)}.",
        f"Its score's error on unseen generators: {error(card.unseen_error)}. A guess errs 50%.",
    ]


def _described(file: Path, report: Report) -> list[str]:
    lines = [f"{file}: {_headline(report)}", f"  {report.reasoning}"]
    if len(report.windows) > 1:
        lines += [
            f"  {each.start:.1f} to {each.end:.1f} s: {_headline(each)} {each.reasoning}" for each in report.windows
        ]
    return lines


def _headline(opinion: Opinion) -> str:
    score = "" if opinion.score is None else f", score {opinion.score:.2f}"
    return f"{opinion.verdict}{score}." + (f" Cues: {', '.join(opinion.cues)}." if opinion.cues else "")


def _show(*lines: str) -> None:
    print(*map(_plain, lines), sep="\n", flush=True)


def _plain(line: str) -> str:
    """A file's name or a model's words may hold control characters."""
    return "".join(char if char.isprintable() else "?" for char in line)

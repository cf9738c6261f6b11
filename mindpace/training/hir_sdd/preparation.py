"""From `--data` to the run's own clips: cut and levelled as a detector hears them, with traces and folds."""

import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import track

from mindpace import atomic, checkpoints
from mindpace.audio.files import read_audio, write_audio
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.runtime.examination import prepared
from mindpace.training.hir_sdd import annotations, corpora, pairs, samples
from mindpace.training.hir_sdd.generators import Generators
from mindpace.training.hir_sdd.grounding import grounded
from mindpace.training.hir_sdd.samples import Sample, dealt, has_both
from mindpace.training.hir_sdd.settings import Settings
from mindpace.training.rows import Faults
from mindpace.training.run import Run
from mindpace.training.teachers import Memo, Teacher

FOLDER, ANNOTATORS = "data", "annotators.json"
SHORTEST = RATE // 5


def prepare(run: Run[Settings], seconds: float) -> list[Sample]:
    """The list is written last, so a resumed run that finds it has all the clips."""
    folder, settings = run.out / FOLDER, run.settings
    with run.accelerator.main_process_first():
        if not (folder / samples.FILE).exists():
            labelled = corpora.read_labelled(run.data) if run.data else []
            made = _copied(run, labelled, folder, seconds) if labelled else _built(run, folder, seconds)
            if settings.grounding:
                trainable = [sample for sample in made if sample.split in (None, "train")]
                made += grounded(trainable, folder / "grounded", settings.grounded, run.seed)
            samples.write_samples(folder, made)
    return samples.read_samples(folder)


def _built(run: Run[Settings], folder: Path, seconds: float) -> list[Sample]:
    settings, generators = run.settings, Generators(run.seed)
    originals = pairs.read_originals(run.data, settings.pairs.recordings) if run.data else pairs.stand_ins(generators)
    return pairs.build(
        folder, originals, generators, settings.pairs, seconds=seconds, folds=settings.folds, seed=run.seed
    )


def _copied(run: Run[Settings], labelled: list[Sample], folder: Path, seconds: float) -> list[Sample]:
    listed = _annotated(run, _divided(labelled, run.settings.folds, run.seed))
    with Faults() as faults:  # All are read before any is written, so that a faulty set leaves no run behind.
        for sample in track(listed, "Checking clips", console=Console(stderr=True)):
            with faults.at():
                if len(prepared(read_audio(sample.audio, RATE), seconds)) < SHORTEST:
                    raise MindpaceError(f"{sample.audio} has less than {SHORTEST / RATE:g} s of sound")
    copies = [replace(sample, audio=folder / "clips" / f"{number:06}.wav") for number, sample in enumerate(listed)]
    for sample, copy in track(list(zip(listed, copies, strict=True)), "Cutting clips", console=Console(stderr=True)):
        write_audio(copy.audio, prepared(read_audio(sample.audio, RATE), seconds), RATE)
    return copies


def _divided(labelled: list[Sample], folds: int, seed: int) -> list[Sample]:
    if labelled[0].split:
        for split in ("train", "test"):
            if not has_both([sample for sample in labelled if sample.split == split]):
                raise MindpaceError(f"the {split} split needs both real and fake recordings")
        return labelled
    for candidates in (labelled, [replace(sample, speaker=sample.source) for sample in labelled]):
        divided = dealt(candidates, folds, seed)
        if all(has_both([sample for sample in divided if sample.fold == fold]) for fold in range(folds)):
            if candidates is not labelled:
                print("The names show too few speakers, so one may be in both training and test", file=sys.stderr)
            return divided
    raise MindpaceError(f"{folds} folds need at least {folds} real and {folds} fake recordings")


def _annotated(run: Run[Settings], labelled: list[Sample]) -> list[Sample]:
    assert run.data
    beside = run.data if run.data.is_dir() else run.data.parent
    if not (file := next((path for path in beside.iterdir() if path.name.lower() == annotations.FILE), None)):
        return labelled
    found = annotations.filtered(notes := annotations.read_annotations(file, labelled))
    if run.settings.teacher.named:
        with (
            closing(Memo(run.out / "teacher.sqlite")) as memo,
            closing(Teacher(run.settings.teacher, memo, run.device.type)) as teacher,
        ):
            labelled = annotations.with_traces(labelled, found.kept, teacher)
    else:
        labelled = annotations.with_traces(labelled, found.kept, None)
    traces = sum(len(sample.traces) for sample in labelled)
    dropped = found.dropped + Counter({"not rewritten": len(found.kept) - traces})
    reasons = "".join(f"; {reason}: {count}" for reason, count in dropped.items())
    print(f"{traces} of {len(notes)} annotations became traces{reasons}")
    if not traces:
        raise MindpaceError(f"no annotation in {file} is fit to learn from")
    audit = {"dropped": dropped, "accuracy": found.accuracy, "grades": found.grades}
    atomic.write(run.out / ANNOTATORS, checkpoints.describe("annotators", 1, audit).encode())
    return labelled

"""Hard labels, reasoning, grounding and GRPO on one detector, and then its trials on what it has not heard."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from peft.tuners.lora import LoraLayer
from torch import nn

from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import Lora, find
from mindpace.formulation.detector_card import Card
from mindpace.formulation.ears import LONGEST_WITH_WORDS
from mindpace.formulation.network import Network
from mindpace.training.brain import listen, starting_network
from mindpace.training.hir_sdd import exam, reward
from mindpace.training.hir_sdd.classifier import calibration
from mindpace.training.hir_sdd.hearing import Hearing
from mindpace.training.hir_sdd.pairs import PairSettings
from mindpace.training.hir_sdd.preparation import prepare
from mindpace.training.hir_sdd.samples import Sample, balanced
from mindpace.training.hir_sdd.settings import Settings
from mindpace.training.hir_sdd.traces import label_row, reasoning_rows
from mindpace.training.hir_sdd.trials import Trial, plan
from mindpace.training.joint import JointSettings, tune_jointly
from mindpace.training.outcome import conclude
from mindpace.training.policy.optimise import optimise, roller_for
from mindpace.training.rows import Row
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings, Size

ONCE = JointSettings(steps=1, batch_size=1)
QUICK = {"batch_size": 4, "micro_batch_size": 4, "betas": (0.9, 0.99), "precision": "bf16", "final_rate": 0.1}
PUBLISHED = {"steps": 20_000, "learning_rate": 1e-4, "warmup": 0.25, "final_rate": 0.1, "precision": "bf16"}
TRAITS = LoopSettings(steps=400, batch_size=32, learning_rate=3e-3, weight_decay=0.1, checkpoint_every=400)
SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        lora=Lora(rank=4, alpha=8, first_layer=26),
        steps=1,
        batch_size=1,
        group_size=2,
        thought_tokens=8,
        max_tokens=8,
        checks=0,
        seconds=2,
        pairs=PairSettings(count=4, generators=("espeak", "rvq")),
        folds=2,
        leave_out=False,
        traits=LoopSettings(steps=5),
        hard_label=ONCE,
        reasoning=ONCE,
        grounding=ONCE,
        grounded=0.5,
        tests=4,
        explained=4,
    ),
    "cpu": Settings(
        lora=Lora(rank=8, alpha=16, first_layer=10),
        steps=8,
        learning_rate=5e-5,
        thought_tokens=48,
        max_tokens=48,
        checks=8,
        log_every=1,
        pairs=PairSettings(count=1000),
        traits=TRAITS,
        hard_label=JointSettings(steps=20, **QUICK),
        reasoning=JointSettings(steps=300, **QUICK),
        grounding=JointSettings(steps=100, learning_rate=5e-4, **QUICK),
        tests=400,
        explained=160,
        **QUICK,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=128, alpha=256),
        dropout=0.2,
        steps=1000,
        learning_rate=1e-5,
        precision="bf16",
        thought_tokens=384,
        max_tokens=96,
        checks=128,
        seconds=10,
        pairs=PairSettings(count=20_000, recordings=5000),
        traits=TRAITS,
        hard_label=JointSettings(**PUBLISHED),
        reasoning=JointSettings(**PUBLISHED),
        grounding=JointSettings(steps=2000, learning_rate=1e-5, precision="bf16"),
        tests=20_000,
        explained=1000,
    ),
}
SPARE_TOKENS = 24  # For the tags, and for the mention of a perturbation.
LABEL_EVERY = 3  # So many clips to each that also repeats its hard label, from which the score comes.


def train(run: Run[Settings]) -> None:
    settings = run.settings
    if not run.data and run.size != "tiny":
        raise MindpaceError("this recipe needs real speech: give --data recordings with transcripts, or labelled ones")
    network = _network(run)
    assert network.ears
    brief = network.ears.served().is_brief(words=True)
    seconds = min(settings.seconds, LONGEST_WITH_WORDS / RATE) if brief else settings.seconds
    samples = prepare(run, seconds)
    if run.size != "tiny":
        run = replace(run, settings=(settings := _with_room_for(samples, network, settings)))
    hearing = Hearing(run, network, samples)
    trials = plan(samples, settings.folds, settings.tests, run.seed, leave_out=settings.leave_out)
    main, *others = trials if hearing.adapter else trials[:1]
    validation = [sample for sample in samples if sample.split == "validation"]
    checks = balanced(validation or main.tests)[: settings.checks]  # Only shown: nothing is chosen by them.
    if hearing.adapter:
        hearing.learn(main.train, validation or main.tests)
        hearing.spell(details=not others)
    else:
        network.ears.adapter.requires_grad_()
    told = _explainable(main.train)
    with _dropping_out(network, settings.dropout):
        _supervise(run, network, main.train, told, checks)

    roller = roller_for(network, settings, voice=None)
    with settings.judge.open(run.device.type) if settings.judge.named else nullcontext() as judge:
        if settings.rl:
            by_id = {label_row(sample).id: sample for sample in (*told, *checks)}
            questions, held_out = ([reasoning_rows(sample)[0] for sample in part] for part in (told, checks))
            scored = partial(reward.score, by_id, judge, settings.thought_tokens)
            optimise(run, network, roller, questions, held_out, scored, settings, "grpo")
        if run.accelerator.is_main_process:
            network.save(run.out)  # Before the other trials' listeners take the place of its own.
        results, figures = _examine(exam.Exam(run, network, hearing, roller, judge), hearing, [main, *others], settings)
    if run.accelerator.is_main_process:
        _card(run, seconds, main, results, figures).write(run.out)
    conclude(run, figures)


def _network(run: Run[Settings]) -> Network:
    network = starting_network(run, run.settings.base, run.settings.lora)
    network.add_ears(network.description.ears or run.settings.ears)
    listen(network)
    return network


def _with_room_for(samples: Sequence[Sample], network: Network, settings: Settings) -> Settings:
    """A thought that reaches its limit counts as malformed, so the limit must hold every trace that is taught."""
    thoughts = {trace.thought for sample in samples for trace in sample.traces}
    longest = max((len(network.chat.encode(thought)) + SPARE_TOKENS for thought in thoughts), default=0)
    return settings.model_copy(update={"thought_tokens": max(settings.thought_tokens, longest)})


def _speakers(samples: Sequence[Sample]) -> int | None:
    """None where nearly every recording seems to have its own, as it does when names are only numbers."""
    real = [sample for sample in samples if not sample.fake]
    speakers, sources = {sample.speaker for sample in real}, {sample.source for sample in real}
    return len(speakers) if len(speakers) < 0.8 * len(sources) else None


def _explainable(samples: Sequence[Sample]) -> list[Sample]:
    """Where some clips have traces, a fake that has none would only teach the model to be vague."""
    known = [sample for sample in samples if sample.cues is not None]
    return balanced(known if any(sample.fake for sample in known) else samples)


@contextmanager
def _dropping_out(network: Network, rate: float) -> Iterator[None]:
    """GRPO goes without, since it compares a token's odds in two passes."""
    layers = [layer for layer in network.modules() if isinstance(layer, LoraLayer)]
    for layer in layers:
        layer.lora_dropout["default"] = nn.Dropout(rate).eval()
    yield
    for layer in layers:
        layer.lora_dropout["default"] = nn.Identity()


def _supervise(
    run: Run[Settings], network: Network, labelled: Sequence[Sample], told: Sequence[Sample], checks: Sequence[Sample]
) -> None:
    def rows(samples: Sequence[Sample]) -> list[Row]:
        return [*(row for sample in samples for row in reasoning_rows(sample)), *map(label_row, samples[::LABEL_EVERY])]

    settings, untouched = run.settings, [sample for sample in told if not sample.change]
    if settings.hard_label:
        labels = [label_row(sample) for sample in balanced(labelled)]
        tune_jointly(run, network, labels, [*map(label_row, checks)], settings.hard_label, "hard-label")
    tune_jointly(run, network, rows(untouched), rows(checks), settings.reasoning, "reasoning")
    if settings.grounding:
        changed = [sample for sample in told if sample.change]
        mixed = [*changed, *untouched[: max(len(changed), 2)]]  # Or every trace would open with a perturbation.
        tune_jointly(run, network, rows(mixed), rows(checks), settings.grounding, "grounding")


def _examine(
    examiner: exam.Exam, hearing: Hearing, trials: Sequence[Trial], settings: Settings
) -> tuple[list[exam.Result], exam.Figures]:
    results, outputs = [], []
    each = max(2, settings.explained // sum(not trial.left_out for trial in trials))
    for trial in trials:
        if trial is not trials[0]:
            hearing.learn(trial.train, trial.tests, trial.name)
        results += examiner.score(trial)
        outputs += [] if trial.left_out else examiner.explain(trial.tests[:each])
    return results, exam.score_figures(results) | exam.reasoning_figures(outputs, "reasoning")


def _card(
    run: Run[Settings], seconds: float, main: Trial, results: Sequence[exam.Result], figures: exam.Figures
) -> Card:
    """The score is calibrated on all held-out clips, so that unseen generators temper it."""
    slope, bias = calibration([each.scores[exam.MODEL] for each in results], [not each.sample.fake for each in results])
    untouched = [sample for sample in main.train if not sample.change]
    return Card(
        weights=find(str(run.out.absolute())).digest(),
        seconds=seconds,
        tokens=run.settings.thought_tokens + run.settings.max_tokens,
        slope=slope,
        bias=bias,
        data=run.data.name if run.data else "no human speech at all, as a check of the installation",
        clips=len(untouched),
        speakers=_speakers(untouched) if run.data else 0,
        generators=tuple(sorted(main.generators - {""})),
        seen_error=exam.error_on(exam.SEEN, figures),
        unseen_error=exam.error_on(exam.UNSEEN, figures),
    )

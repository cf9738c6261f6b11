"""`mindpace score`: every reward that can be computed for one recording."""

import json
import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.clients.terminal import printable
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message
from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import load_recogniser
from mindpace.measures import as_spoken
from mindpace.runtime.config import Config
from mindpace.training.rewards import content
from mindpace.training.rewards.acoustic import HumanReference, acoustic_reward
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.embedding import Embedder
from mindpace.training.rewards.judge import Judge, open_judge
from mindpace.training.rewards.latency import smooth_latency_reward, stepped_latency_reward
from mindpace.training.rewards.pairwise import pairwise_reward
from mindpace.training.rewards.rubric import EVEN, Rubric, rubric_reward
from mindpace.training.rewards.total import PRESETS, total_reward

FORMAT_VERSION = 1
NEEDS = {
    "exact-match": "--reference",
    "word-accuracy": "--reference",
    "similarity": "--reference",
    "judged-match": "--reference and a judge",
    "acoustic": "",
    "rubric": "a judge: --model or --llm-url",
    "pairwise": "--against and a judge",
    "stepped-latency": "--latency",
    "smooth-latency": "--latency",
    **{f"total-{preset}": "--reference and --latency" for preset in PRESETS},
}

Rewards = dict[str, float | None]


@dataclass(frozen=True)
class Request:
    """The command's options."""

    file: Path
    reference: str | None = None
    question: str | None = None
    latency: float | None = None
    against: Path | None = None
    judge: bool = False
    rubric: Path | None = None
    prompts: Path | None = None
    human: Path | None = None

    def __post_init__(self) -> None:
        if self.reference is not None and not as_spoken(self.reference):
            raise MindpaceError("--reference has no words")
        if self.latency is not None and not 0 <= self.latency < math.inf:
            raise MindpaceError(f"--latency is a number of seconds, 0 or more, not {self.latency:g}")


@dataclass(frozen=True)
class Scored:
    reply: Candidate
    rewards: Rewards
    """Those that the request allows. None where a verdict could not be read."""
    verdicts: int = 0
    unparsable: int = 0

    def as_json(self) -> str:
        report = {"format_version": FORMAT_VERSION, "heard": self.reply.text, "rewards": self.rewards}
        return json.dumps(report | {"verdicts": self.verdicts, "unparsable": self.unparsable}, indent=2)

    def as_text(self) -> str:
        lines = [
            f"Heard: {printable(self.reply.text) or '(no words)'}",
            f"Sound: {self.reply.delivery or 'no voice'}",
            "",
        ]
        for name, needs in NEEDS.items():
            reward = self.rewards.get(name)
            reason = "the verdict could not be read" if name in self.rewards else f"needs {needs}"
            lines.append(f"{name:24}" + (f"-      {reason}" if reward is None else f"{reward:.3f}"))
        if self.unparsable:
            lines += ["", f"{self.unparsable} of the judge's {self.verdicts} verdicts could not be read."]
        return "\n".join(lines)


def score_recording(request: Request, config: Config) -> Scored:
    # The user's files first, so that a fault in one is reported before any model loads.
    audio = read_audio(request.file, RATE)
    rival = read_audio(request.against, RATE) if request.against else None
    rubric = Rubric.read(request.rubric) if request.rubric else EVEN
    human = None
    if request.human:
        human = (HumanReference.from_recordings if request.human.is_dir() else HumanReference.read)(request.human)
    if request.judge and not (config.llm_url or "model" in config.model_fields_set):
        raise MindpaceError("name a judge with --model or --llm-url: the server's default model is too small to be one")
    with ExitStack() as stack:
        judge = stack.enter_context(open_judge(config, request.prompts)) if request.judge else None
        recogniser = load_recogniser(config.recogniser, config.threads)

        def heard(clip: Samples) -> Candidate:
            return Candidate(content.heard_in(recogniser, clip), clip)

        reply = heard(audio)
        rewards = _measured(request, reply, human, config.threads)
        if judge is None:
            return Scored(reply, rewards)
        rewards |= _judged(request, judge, reply, None if rival is None else heard(rival), rubric)
        return Scored(reply, rewards, judge.asked, judge.unparsable)


def _measured(request: Request, reply: Candidate, human: HumanReference | None, threads: int) -> Rewards:
    acoustic = acoustic_reward(reply.clips[0], human)
    rewards: Rewards = {"acoustic": acoustic}
    seconds = None if reply.mute else request.latency  # Noise is no first packet.
    stepped = stepped_latency_reward(seconds)
    if request.latency is not None:
        rewards |= {"stepped-latency": stepped, "smooth-latency": smooth_latency_reward(seconds)}
    if request.reference is not None:
        exact = content.exact_match_reward(reply.text, request.reference)
        accuracy = content.word_accuracy_reward(reply.text, request.reference)
        similarity = content.similarity_reward(Embedder(threads=threads), reply.text, request.reference)
        rewards |= {"exact-match": exact, "word-accuracy": accuracy, "similarity": similarity}
        if request.latency is not None:
            said = exact or accuracy  # The reference may be an answer, or a script.
            rewards |= {f"total-{preset}": total_reward(preset, said, acoustic, stepped) for preset in PRESETS}
    return rewards


def _judged(request: Request, judge: Judge, reply: Candidate, rival: Candidate | None, rubric: Rubric) -> Rewards:
    history = [Message("", "user", request.question)] if request.question else []
    rewards: Rewards = {}
    if request.reference is not None:
        rewards["judged-match"] = content.judged_match_reward(judge, history, reply.text, request.reference)
    rewards["rubric"] = rubric_reward(judge, history, reply, rubric)
    if rival:
        questions = " ".join(each.question for each in rubric.criteria.values()) if request.rubric else None
        rewards["pairwise"] = pairwise_reward(judge, history, reply, rival, questions)
    return rewards

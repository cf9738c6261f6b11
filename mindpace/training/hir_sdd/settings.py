"""The recipe's settings."""

from pydantic import Field

from mindpace.formulation.checkpoint import EarDesign, Lora
from mindpace.training.hir_sdd.pairs import PairSettings
from mindpace.training.joint import JointSettings
from mindpace.training.policy.optimise import PolicySettings
from mindpace.training.rewards.judge import JudgeChoice
from mindpace.training.settings import LoopSettings
from mindpace.training.teachers import TeacherChoice


class Settings(PolicySettings):
    """The loop's own are those of GRPO."""

    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ears: EarDesign = EarDesign()
    lora: Lora
    dropout: float = Field(0, ge=0, lt=1)
    """Of the LoRA, in the supervised stages."""
    seconds: float = Field(3.9, ge=2, le=30)
    """The window. Just under two blocks costs 33 frames, and two cost 50."""
    pairs: PairSettings
    folds: int = Field(4, ge=2, le=20)
    leave_out: bool = True
    """Whether each generator is also tested by listeners that never heard it."""
    teacher: TeacherChoice = TeacherChoice()
    """Rewrites annotators' comments."""
    traits: LoopSettings
    hard_label: JointSettings | None
    reasoning: JointSettings
    grounding: JointSettings | None
    grounded: float = Field(0.25, gt=0, le=1)
    """The share of the clips that get a perturbed copy."""
    rl: bool = True
    group_size: int = Field(6, ge=2, le=256)
    judge: JudgeChoice = JudgeChoice()
    tests: int = Field(ge=2)
    """The held-out clips that are scored, over all folds."""
    explained: int = Field(ge=2)
    """Those of them whose reasoning is also written."""

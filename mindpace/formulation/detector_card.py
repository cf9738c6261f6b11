"""What a detector's folder records beside its weights: how to read its score, and how far to trust it."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy.special import expit

from mindpace import atomic, checkpoints
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.measures import Estimate

FILE, KIND, VERSION = "detector.json", "detector", 1


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    weights: str | None
    """The digest of those that were measured."""
    seconds: float = Field(ge=2, le=30)
    """The longest stretch that it hears at once."""
    tokens: int = Field(ge=1)
    """The longest output."""
    slope: float
    bias: float
    data: str
    clips: int
    speakers: int | None
    """None if the files did not tell them apart, so that the errors may be those on known voices."""
    generators: tuple[str, ...]
    seen_error: Estimate | None
    unseen_error: Estimate | None
    """One less the balanced accuracy, on generators that were left out of training."""

    def chance_of_fake(self, score: float) -> float:
        """For lp(Real) - lp(Fake), if fakes were as common as real voices."""
        return float(expit(-(self.slope * score + self.bias)))

    def write(self, folder: Path) -> None:
        atomic.write(folder / FILE, checkpoints.describe(KIND, VERSION, self.model_dump(mode="json")).encode())


def read_card(folder: Path) -> Card:
    try:
        card = Card.model_validate(checkpoints.read_config(folder, KIND, VERSION, FILE))
    except ValidationError as error:
        first = error.errors()[0]
        raise MindpaceError(f"{folder / FILE} is damaged: {first['loc']}: {first['msg']}") from error
    if card.weights is None or find(str(folder.absolute())).digest() != card.weights:
        raise MindpaceError(f"the weights in {folder} are missing, or are not those that its {FILE} was measured on")
    return card

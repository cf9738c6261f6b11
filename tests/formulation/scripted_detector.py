"""The real detector around a scripted model."""

import numpy as np

from mindpace.formulation import evidence
from mindpace.formulation.detector_card import Card
from mindpace.formulation.ears import STEP, Ears
from mindpace.formulation.fake_detector import FakeDetector
from mindpace.measures import Estimate
from tests.scripted import ScriptedModel

FAKE = "<think>\nIt is flat.\n</think>\n<reasons>[low_style_variation]</reasons><answer>Fake</answer>"
REAL = "<think>\nIt varies.\n</think>\n<reasons>[]</reasons><answer>Real</answer>"
CARD = Card(
    weights="0",
    seconds=3,
    tokens=120,
    slope=0.02,
    bias=0,
    data="calls",
    clips=80,
    speakers=4,
    generators=("piper",),
    seen_error=None,
    unseen_error=Estimate(0.3, 0.2, 0.4),
)


def scripted_detector(output=FAKE, *, labels_fake=True):
    model = ScriptedModel()
    model.reply = lambda asked: evidence.LABELS[labels_fake] if asked == evidence.ASK_LABEL else output
    return FakeDetector(CARD, model, Ears(lambda block, state: (np.zeros((len(block) // STEP, 1)), None)))

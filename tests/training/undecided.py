"""A tiny model that answers one problem in several ways, so that a reward has something to choose between."""

import torch

from mindpace.formulation.checkpoint import Lora, find
from mindpace.formulation.markup import Lead
from mindpace.formulation.network import Network
from mindpace.runtime.brains import Brains
from mindpace.training.dialogues import prompt_for
from mindpace.training.packing import Lesson, summed_log_probs
from mindpace.training.rows import Row, Turn
from tests.formulation.tiny_ears import ROOMY
from tests.formulation.tiny_models import INSTRUCTIONS, PROBLEM, random_model
from tests.scripted import Loudness, ToneRecogniser, ToneVoice

LONG, SHORT = "Let me count those pears.\n3 * 4 = 12\n12 - 5 = 7", "12-5=7"
RIGHT, WRONG = "You have 7 left.", "You have 9 left."
ROW = Row(messages=(Turn(role="system", content=INSTRUCTIONS), Turn(role="user", content=PROBLEM)), answer="7")
# The long thought and the wrong answer are each twice as likely as the other.
REPLIES = [(thought, reply) for thought in (LONG, LONG, SHORT) for reply in (WRONG, WRONG, RIGHT)]


def undecided_checkpoint(folder):
    network = Network(find(str(random_model(folder / "base", **ROOMY)))).requires_grad_()
    chat = network.chat
    prompt = prompt_for(chat, network.capacity, ROW, [ROW.messages[-1].as_message()]).tokens
    lessons = [
        Lesson(prompt, [*Lead(thought, True, said).tokens(chat), chat.end_of_reply]) for thought, said in REPLIES
    ]
    optimiser = torch.optim.Adam(network.parameters(), 0.01, betas=(0.9, 0.95))
    for step in range(120):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 120)
        optimiser.zero_grad()
        (-summed_log_probs(network, lessons).mean()).backward()
        optimiser.step()
    network.language_model.save_pretrained(folder / "base")
    network.add_lora(Lora(rank=4, alpha=8))
    network.save(folder / "start")
    return folder / "start"


def scripted_brains(config, language_model, speaks):
    ears = language_model.network.ears
    return Brains(Loudness(), ToneRecogniser(), language_model, ToneVoice(), ears=ears and ears.served())

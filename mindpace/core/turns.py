"""The turn machine: who has the floor. A pure function on the sample clock."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

from mindpace.core.clock import samples
from mindpace.core.overlap import Words

BACKCHANNEL_WAIT = samples(300)  # Silence after "mm-hm" or a cough, before the reply goes on.
SHORT_REQUEST_WAIT = samples(130)  # Longer than any hush inside a word.
NOISE_GRACE = samples(130)  # How long a sound that may prove to be speech can put off the end of a turn.


class Sound(Enum):
    QUIET = auto()
    NOISE = auto()  # Loud enough to be speech, but not recognised as speech so far.
    VOICE = auto()


@dataclass(frozen=True)
class Rules:
    """Durations are in samples."""

    shortest_wait: int
    """The silence that ends a turn which is surely complete."""
    longest_wait: int
    """The silence that ends a turn which is surely not."""
    automatic: bool = True
    """False when the client ends turns itself. The machine then only has the words recognised early."""
    interrupts: bool = True
    idle_timeout: int | None = None
    dip: int = samples(48)
    """The silence after which a reply is prepared, in case the turn is over."""
    interval: int = samples(600)
    """Unbroken speech between two running transcripts."""

    def wait(self, doubt: float) -> int:
        """Each step from certainty (0) to full doubt (1) multiplies the wait."""
        return round(self.shortest_wait * math.pow(self.longest_wait / self.shortest_wait, doubt))


# States


@dataclass(frozen=True)
class Idle:
    since: int = 0
    """When anyone last spoke."""


@dataclass(frozen=True)
class Turn:
    now: int
    last_voice: int
    asked: int
    """How far the latest request for a transcript reached."""
    overlap: bool = False
    """A reply is paused, and it is not yet known whether the caller means to interrupt."""
    pausing: bool = False
    """The transcript that would be final has been asked for."""
    words: Words = Words.NONE
    wait: int | None = None
    """The silence that ends this turn, once judged."""
    noisy: bool = False
    muted: bool = False


State = Idle | Turn

# Events


@dataclass(frozen=True)
class Frame:
    """The audio that ends at `at`, and whether a reply is under way."""

    at: int
    sound: Sound
    replying: bool = False


@dataclass(frozen=True)
class Heard:
    """What the transcript of the audio before `upto` amounts to."""

    upto: int
    words: Words


@dataclass(frozen=True)
class Judged:
    upto: int
    doubt: float


@dataclass(frozen=True)
class Muted:
    """Audio has stopped arriving, so the clock has stopped too."""


Event = Frame | Heard | Judged | Muted


class Action(Enum):
    BEGIN = auto()  # Start collecting the caller's audio.
    ANNOUNCE = auto()  # The caller has the floor.
    PAUSE_REPLY = auto()
    RESUME_REPLY = auto()  # Forget the audio: it was no interruption.
    SILENCE_REPLY = auto()  # It began when the caller already had the floor.
    FOLLOW = auto()  # Bring the running transcript up to date.
    SPECULATE = auto()  # Finish the transcript, judge it and prepare a reply.
    REWIND = auto()  # The caller went on.
    COMMIT = auto()
    DISCARD = auto()  # The announced speech held no words.
    TIME_OUT = auto()


def advance(rules: Rules, state: State, event: Event) -> tuple[State, list[Action]]:
    if isinstance(state, Idle):
        return _idle(rules, state, event) if isinstance(event, Frame) else (state, [])
    turn, actions = _listen(rules, state, event)
    reply_gone = isinstance(event, Frame) and not event.replying
    if isinstance(event, Frame) and event.replying and _holds_floor(rules, turn):
        actions = [Action.SILENCE_REPLY, *actions]
    elif turn.overlap and (turn.words is Words.REQUEST or reply_gone):
        turn, actions = replace(turn, overlap=False), [Action.ANNOUNCE, *actions]
    elif turn.overlap and turn.words is Words.SHORT_REQUEST and _has_waited(turn, SHORT_REQUEST_WAIT):
        # It is judged again, now that the language model is free to do so.
        return replace(turn, overlap=False, wait=None), [Action.ANNOUNCE, Action.SPECULATE]
    if ending := _ending(rules, turn):
        return Idle(turn.now), [*actions, ending]
    return turn, actions


def awaits_judgement(rules: Rules, state: State) -> bool:
    """Whether the turn is over by any judgement. Later audio must wait for one, or it would join this turn."""
    if not rules.automatic or isinstance(state, Idle) or not state.pausing or state.wait is not None:
        return False
    return state.muted or state.now - state.last_voice >= rules.longest_wait


def _idle(rules: Rules, state: Idle, frame: Frame) -> tuple[State, list[Action]]:
    if frame.sound is Sound.VOICE:
        overlap = rules.automatic and rules.interrupts and frame.replying
        turn = Turn(now=frame.at, last_voice=frame.at, asked=frame.at, overlap=overlap)
        floor = [Action.PAUSE_REPLY if overlap else Action.ANNOUNCE] if rules.automatic else []
        return turn, [Action.BEGIN, *floor]
    if frame.replying:
        return Idle(frame.at), []
    if rules.idle_timeout is not None and frame.at - state.since >= rules.idle_timeout:
        return Idle(frame.at), [Action.TIME_OUT]
    return state, []


def _listen(rules: Rules, turn: Turn, event: Event) -> tuple[Turn, list[Action]]:
    match event:
        case Frame(at, Sound.VOICE):
            actions = [Action.REWIND] if turn.pausing else []
            turn = replace(turn, now=at, last_voice=at, pausing=False, wait=None, noisy=False, muted=False)
            if at - turn.asked >= rules.interval:
                return replace(turn, asked=at), [*actions, Action.FOLLOW]
            return turn, actions
        case Frame(at, sound):
            turn = replace(turn, now=at, noisy=sound is Sound.NOISE)
        case Muted():
            turn = replace(turn, muted=True)
        case Heard(upto, words):
            return (replace(turn, words=words) if upto >= turn.asked or words is Words.REQUEST else turn), []
        case Judged(upto, doubt):
            current = turn.pausing and upto >= turn.last_voice
            return (replace(turn, wait=rules.wait(doubt)) if current else turn), []
    if not turn.pausing and (turn.muted or turn.now - turn.last_voice >= rules.dip):
        return replace(turn, pausing=True, asked=turn.now), [Action.SPECULATE]
    return turn, []


def _holds_floor(rules: Rules, turn: Turn) -> bool:
    asks = turn.words in (Words.SHORT_REQUEST, Words.REQUEST)
    return rules.automatic and rules.interrupts and not turn.overlap and asks


def _ending(rules: Rules, turn: Turn) -> Action | None:
    if not rules.automatic or not _has_waited(turn, BACKCHANNEL_WAIT if turn.overlap else turn.wait or 0):
        return None
    if turn.overlap:
        return Action.RESUME_REPLY
    return Action.DISCARD if turn.words is Words.NONE else Action.COMMIT


def _has_waited(turn: Turn, wait: int) -> bool:
    """Whether this pause has been judged, and has lasted so long."""
    silence = turn.now - turn.last_voice
    return turn.wait is not None and (turn.muted or silence >= wait + (NOISE_GRACE if turn.noisy else 0))

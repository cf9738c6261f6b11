"""Drives the turn machine with the caller's audio, and carries out what it decides."""

import asyncio
import contextlib
import time
from collections import deque
from dataclasses import replace
from functools import partial

from mindpace.audio import Samples
from mindpace.audio.formats import WireFormat, WireReader
from mindpace.core import turns
from mindpace.core.clock import FRAME, RATE, milliseconds, samples
from mindpace.core.conversation import Item, Message, new_id
from mindpace.core.overlap import Words, classify
from mindpace.core.turns import Action, Sound
from mindpace.errors import ProtocolError
from mindpace.runtime.call import Call
from mindpace.runtime.listener import Listener
from mindpace.runtime.open_turn import OpenTurn
from mindpace.runtime.recording import Recording
from mindpace.runtime.responder import Responder
from mindpace.runtime.response_events import announce_item

MAX_TURN = 300 * RATE  # A longer turn is committed as it stands, and the rest becomes the next.
LONGEST_GAP = 3 * RATE // 2  # Of a longer silence inside a turn, the recogniser gets this much.
LEAD_IN_FRAMES = 3  # Recognition gets worse with more silence than this before the first word.
MUTED_SECONDS = 0.8
SLICE_BYTES = 8192  # A large append gives the loop back after each slice.
LARGEST_LIVE_CHUNK = 0.1  # Seconds. A larger chunk was not spoken just before it arrived.
UNJUDGED = 0.5  # The doubt when the language model cannot be asked.


class Hearing:
    def __init__(self, call: Call, responder: Responder) -> None:
        self._call = call
        self._responder = responder
        self._listener = Listener(call.slot.brains.detector.begin(), call.echo)
        self._reader = WireReader(WireFormat(), RATE)
        self._state: turns.State = turns.Idle()
        self._clock = self._buffer_start = 0
        self._buffered = False
        self._unclaimed: deque[tuple[Samples, Sound]] = deque(maxlen=LONGEST_GAP // FRAME)
        self._turn: OpenTurn | None = None
        self._received = 0.0  # Seconds.
        self._mute_timer: asyncio.TimerHandle | None = None
        call.screening.pressed = self.awaits_reply
        self.configure()

    def awaits_reply(self) -> bool:
        """Whether a turn is open, or is over and its reply has made no sound yet. Any thread may ask."""
        reply = self._responder.reply
        return bool(self._turn or self._call.transcribing or (reply and not reply.item.seconds))

    def configure(self) -> None:
        """Take up the call's settings."""
        self._input = self._call.settings.audio.input
        self._rules = self._input.rules()
        if not self._call.slot.brains.recogniser.quick:
            self._rules = replace(self._rules, dip=samples(200), interval=samples(3000))
        if (wire := WireFormat(self._input.format.type, self._input.format.hertz)) != self._reader.wire:
            self._reader = WireReader(wire, RATE)
        if isinstance(self._state, turns.Idle) or (self._state.overlap and not self._rules.automatic):
            self._abandon()

    async def append(self, data: bytes) -> None:
        arrived, wire, threshold = time.monotonic(), self._reader.wire, self._input.detector.threshold
        seconds = len(data) / wire.sample_bytes / wire.rate
        self._received += seconds
        self._buffered |= bool(data)
        self._stop_mute_timer()
        for start in range(0, len(data), SLICE_BYTES):
            for frame, sound in self._listener.frames(self._reader.feed(data[start : start + SLICE_BYTES]), threshold):
                while self._turn and self._turn.busy and turns.awaits_judgement(self._rules, self._state):
                    await self._turn.wait()
                self._clock += FRAME
                self._hear(frame, sound, arrived - min(self._received - self._clock / RATE, LARGEST_LIVE_CHUNK))
            await self._call.catch_up()
        if self._turn and self._rules.automatic:
            patience = MUTED_SECONDS + min(seconds, 1)
            self._mute_timer = asyncio.get_running_loop().call_later(patience, self._advance, turns.Muted())

    def commit(self) -> None:
        if not self._buffered and self._turn is None:
            raise ProtocolError("input_audio_buffer_commit_empty", "The input audio buffer is empty.")
        self._commit()

    def clear(self) -> None:
        self._abandon()
        self._empty_buffer()

    def close(self) -> None:
        self._stop_mute_timer()
        if self._turn:
            self._turn.cancel()

    def _hear(self, frame: Samples, sound: Sound, spoken_at: float) -> None:
        self._unclaimed.append((frame, sound))
        self._advance(turns.Frame(self._clock, sound, replying=self._responder.reply is not None))
        if self._turn and sound is Sound.VOICE:
            self._claim(self._turn)
            self._turn.note_voice(spoken_at)
            if self._turn.utterance.samples >= MAX_TURN:
                self._commit()

    def _advance(self, event: turns.Event) -> None:
        self._state, actions = turns.advance(self._rules, self._state, event)
        for action in actions:
            self._act(action)

    def _act(self, action: Action) -> None:
        turn, reply = self._turn, self._responder.reply
        match action:
            case Action.BEGIN:
                self._begin()
            case Action.PAUSE_REPLY if reply:
                reply.pause()
            case Action.ANNOUNCE if turn:
                turn.announced = True
                self._emit("speech_started", item_id=turn.item_id, audio_start_ms=milliseconds(turn.start))
                if self._rules.interrupts:
                    self._responder.interrupt("turn_detected")
            case Action.SILENCE_REPLY:
                self._responder.interrupt("turn_detected")
            case Action.FOLLOW if turn and not turn.busy:
                self._claim(turn)
                turn.run(self._follow(turn, self._clock))
            case Action.SPECULATE if turn:
                self._claim(turn)
                turn.run(self._speculate(turn, self._clock))
            case Action.REWIND if turn:
                turn.reopen()
                self._call.slot.suspend_draft()
            case Action.COMMIT:
                self._commit()
                self._answer()
            case Action.RESUME_REPLY | Action.DISCARD:
                self._abandon()
            case Action.TIME_OUT:
                item_id = new_id("item")
                span = {"audio_start_ms": milliseconds(self._buffer_start), "audio_end_ms": milliseconds(self._clock)}
                self._emit("timeout_triggered", item_id=item_id, **span)
                self._commit(item_id)
                self._answer()

    def _begin(self) -> None:
        padding = samples(self._input.detector.prefix_padding_ms)
        recent = list(self._unclaimed)[-(padding // FRAME + 1 + LEAD_IN_FRAMES) :]
        onset = next(index for index, (_, sound) in enumerate(recent) if sound is not Sound.QUIET)
        self._unclaimed.clear()
        self._unclaimed += recent[max(0, onset - LEAD_IN_FRAMES) :]
        self._turn = OpenTurn(max(0, self._clock - FRAME - padding), Recording(self._call.slot))

    def _claim(self, turn: OpenTurn) -> None:
        while self._unclaimed:
            turn.append(self._unclaimed.popleft()[0])

    async def _follow(self, turn: OpenTurn, upto: int) -> None:
        try:
            transcript = await turn.utterance.transcribe(partial(self._call.slot.recognise, urgent=False))
            await turn.recording.follow()
        except Exception:  # The final transcript will be tried all the same, and its failure reported.
            return
        self._take_running(turn, transcript.text, upto)

    def _take_running(self, turn: OpenTurn, text: str, upto: int) -> None:
        self._advance(turns.Heard(upto, self._classify(text, None)))
        self._show(turn, turn.settle(text))
        self._responder.prefill(Message("", "user", text.rpartition(" ")[0], turn.recording.so_far))

    async def _speculate(self, turn: OpenTurn, upto: int) -> None:
        noticed, epoch = time.monotonic(), turn.epoch
        try:
            transcript = await turn.utterance.transcribe(partial(self._call.slot.recognise, urgent=True))
        except Exception:  # Ending the turn tries once more, and reports the failure.
            self._advance(turns.Heard(upto, Words.REQUEST))
            self._advance(turns.Judged(upto, UNJUDGED))
            return
        if turn.epoch != epoch:
            self._take_running(turn, transcript.text, upto)
            return
        turn.conclude(transcript.text, {"detect": noticed, "recognise": time.monotonic()})
        self._advance(turns.Heard(upto, self._classify(transcript.text, transcript.last_word)))
        self._show(turn, turn.settle(transcript.text))
        ending = None
        with contextlib.suppress(Exception):  # If the turn ends here, its response reports the fault.
            while transcript.text and not ending and turn.epoch == epoch and not self._responder.active:
                sound = await turn.recording.heard(words=True)
                if turn.epoch == epoch and not self._responder.active:
                    ending = await self._responder.speculate(Message(turn.item_id, "user", transcript.text, *sound))
        self._advance(turns.Judged(upto, ending.doubt(transcript) if ending else UNJUDGED))

    def _classify(self, text: str, last_word: float | None) -> Words:
        reply = self._responder.reply
        return classify(text, last_word, answering=reply is not None and reply.asking)

    def _show(self, turn: OpenTurn, words: str) -> None:
        if turn.announced and (delta := turn.unshown(words)):
            self._call.emit_transcription("delta", turn.item_id, delta=delta)

    def _commit(self, item_id: str | None = None) -> None:
        if self._turn:
            self._claim(self._turn)
        turn = self._release() or OpenTurn(self._clock, Recording(self._call.slot))
        item = Item(item_id or turn.item_id, "user", None, spoken=True)
        conversation = self._call.conversation
        conversation.add(item)
        self._emit("committed", item_id=item.id, previous_item_id=conversation.id_before(item))
        announce_item(self._call.outbox, conversation, item, "added", "done")

        async def words() -> str:
            text, item.milestones = await turn.finish(partial(self._call.slot.recognise, urgent=True))
            if delta := turn.unshown(text):
                self._call.emit_transcription("delta", item.id, delta=delta)
            return text

        self._call.transcribe(item, words(), turn.utterance.samples / RATE, turn.recording)
        self._empty_buffer()

    def _answer(self) -> None:
        if self._input.turn_detection and self._input.turn_detection.create_response:
            self._responder.answer()

    def _abandon(self) -> None:
        if self._release():
            self._call.slot.suspend_draft()

    def _release(self) -> OpenTurn | None:
        """Close the open turn, whatever is to become of it."""
        turn, self._turn, self._state = self._turn, None, turns.Idle(self._clock)
        self._stop_mute_timer()
        if turn:
            turn.cancel()
        if turn and turn.announced:
            self._emit("speech_stopped", item_id=turn.item_id, audio_end_ms=milliseconds(self._clock))
        if self._responder.active:
            self._responder.active.resume()
        return turn

    def _empty_buffer(self) -> None:
        self._buffered, self._buffer_start = False, self._clock
        self._unclaimed.clear()

    def _stop_mute_timer(self) -> None:
        if self._mute_timer:
            self._mute_timer.cancel()

    def _emit(self, name: str, **fields: object) -> None:
        self._call.outbox.emit(f"input_audio_buffer.{name}", **fields)

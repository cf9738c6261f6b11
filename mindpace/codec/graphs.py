"""Replays decode steps from CUDA graphs, on states that callers own."""

import copy
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mindpace.codec.interface import State

Step = Callable[[Tensor, State, Tensor, bool], Tensor]  # Codes, state, active slots, whether as PCM.
Replay = Callable[[], Tensor]


def capture(run: Replay) -> Replay:
    """Record `run`. The result repeats its launches on the same memory, and returns a copy of their output."""
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()  # Compiling kernels and starting libraries cannot be recorded.
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        output = run()

    def replay() -> Tensor:
        graph.replay()
        return output.clone()

    return replay


class _Seat:
    """The state memory that the graphs of one batch size are bound to.

    It is lent to the caller who stepped last, so a run of steps by one caller copies no state. When another comes,
    the last one is given a copy.
    """

    def __init__(self, like: State) -> None:
        self.state = copy.deepcopy(like)
        self._holder: Callable[[], State | None] = lambda: None

    def lend(self, state: State) -> None:
        if state.position is self.state.position:
            return
        if (holder := self._holder()) and holder.position is self.state.position:
            vars(holder).update(vars(copy.deepcopy(self.state)))
        torch._foreach_copy_([*self.state.tails, *self.state.rings], [*state.tails, *state.rings])
        self.state.position.copy_(state.position)
        vars(state).update(vars(self.state))
        self._holder = weakref.ref(state)


@dataclass(frozen=True)
class _Graph:
    codes: Tensor
    active: Tensor
    replay: Replay


class GraphedStep:
    """A step that is captured once for each shape of its codes."""

    def __init__(self, step: Step, capture: Callable[[Replay], Replay] = capture) -> None:
        self._step, self._capture = step, capture
        self._seats: dict[int, _Seat] = {}
        self._graphs: dict[tuple[torch.Size, bool], _Graph] = {}

    def __call__(self, codes: Tensor, state: State, active: Tensor, pcm: bool) -> Tensor:
        if len(codes) not in self._seats:
            self._seats[len(codes)] = _Seat(state)
        seat = self._seats[len(codes)]
        seat.lend(state)
        if (codes.shape, pcm) not in self._graphs:
            self._graphs[codes.shape, pcm] = self._record(codes, seat.state, active, pcm)
        graph = self._graphs[codes.shape, pcm]
        graph.codes.copy_(codes)
        graph.active.copy_(active)
        return graph.replay()

    def _record(self, codes: Tensor, state: State, active: Tensor, pcm: bool) -> _Graph:
        # Every slot is paused meanwhile, so the trial run leaves the state alone.
        codes, active = codes.clone(), torch.zeros_like(active)
        return _Graph(codes, active, self._capture(lambda: self._step(codes, state, active, pcm)))

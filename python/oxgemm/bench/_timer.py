"""Times calls in turns, by the method of docs/benchmarks.md."""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

Call = Callable[[], Any]

SAMPLE_MS = 2.0
MOST_CALLS = 200
ROUNDS, LEAST_ROUNDS, RACE_MS = 10, 4, 250.0
LONGEST_REST_MS = 10.0


def sets_for(tensors: Iterable[Any]) -> int:
    """How many sets like this one exceed twice the L2."""
    size = sum(it.nbytes for it in tensors if isinstance(it, torch.Tensor))
    return int(min(2 * torch.cuda.get_device_properties().L2_cache_size // max(size, 1) + 1, MOST_CALLS))


@functools.cache
def _filler() -> torch.Tensor:
    return torch.zeros(2, 1 << 29, dtype=torch.uint8, device="cuda")


def _on_device(call: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # Fills the L2, and keeps the card busy while the host queues the call.
    _filler()[0].copy_(_filler()[1])
    start.record()
    call()
    end.record()
    end.synchronize()
    elapsed = float(start.elapsed_time(end))
    time.sleep(min(elapsed, LONGEST_REST_MS) / 1e3)
    return elapsed


def _on_host(call: Call) -> float:
    # Too few to fill the driver's queue, which would make the host wait for the card.
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(MOST_CALLS):
        call()
    return (time.perf_counter() - start) * 1e3 / MOST_CALLS


def _captured(calls: Sequence[Call], count: int) -> torch.cuda.CUDAGraph:
    # While a result lives, the next call can't have its memory, which the L2 may hold.
    graph, results = torch.cuda.CUDAGraph(), deque[Any](maxlen=len(calls))
    graph.capture_begin()
    try:
        for place in range(count):
            results.append(calls[place % len(calls)]())
    finally:
        graph.capture_end()
    return graph


def race(sides: Mapping[str, Sequence[Call]], clock: str, rounds: int | None) -> dict[str, list[float]]:
    """Milliseconds a call, in each round. A side has a call for each set of inputs, and has run before."""
    counts = dict.fromkeys(sides, 1)
    samplers: dict[str, Callable[[], float]] = {}
    if clock == "graph":
        once = {name: _on_device(calls[0]) for name, calls in sides.items()}
        ours = next(iter(once.values()))
        for name, calls in sides.items():
            pace = ours if ours / 2 <= once[name] <= ours * 2 else once[name]
            counts[name] = max(1, min(round(SAMPLE_MS / pace), MOST_CALLS))
            samplers[name] = functools.partial(_on_device, _captured(calls, counts[name]).replay)
    else:
        sample = _on_host if clock == "host" else _on_device
        samplers = {name: functools.partial(sample, calls[0]) for name, calls in sides.items()}
    # A graph's first replay also uploads it.
    round_ms = sum(sampler() for sampler in samplers.values())
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds or max(LEAST_ROUNDS, min(ROUNDS, int(RACE_MS / round_ms / 2) * 2))):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            samples[name].append(samplers[name]() / counts[name])
    return samples

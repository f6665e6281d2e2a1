"""Checks a case, times it, and makes its records."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from . import _timer as timer
from ._case import Case, Side, Verdict

Record = dict[str, Any]


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _written(verdict: Verdict) -> Record:
    return {
        "passed": verdict.passed,
        "mode": verdict.mode,
        "max_error": verdict.error if math.isfinite(verdict.error) else None,
        "tolerance": verdict.tolerance,
        "text": f"{verdict.error:.3g} {verdict.rule}, and {verdict.tolerance:g} is allowed",
    }


def measure(case: Case, times: bool, rounds: int | None) -> list[Record]:
    """A record for each row. What is wrong or can't run is recorded as such, and never timed."""
    records: dict[str, Record] = {
        row.group: {"group": row.group, "name": case.name, "dtype": case.dtype, "flops": case.flops}
        | {"error": None, "check": None, "samples_ms": [], "peers": []}
        for row in case.rows
    }
    failures: dict[str, str] = {}
    samples: Mapping[str, list[float]] = {}
    try:
        samples = _measure(case, records, failures, times, rounds)
    except Exception as error:  # noqa: BLE001 (the other cases go on)
        for record in records.values():
            record["error"] = record["error"] or _reason(error)
    for row in case.rows:
        ours = records[row.group]["samples_ms"] = samples.get(row.group, [])
        records[row.group]["peers"] = [
            {"name": name, "counts": name in row.against, "error": failures.get(name)}
            | {"samples_ms": samples.get(name, []) if ours else []}
            for name in case.peers
        ]
    return list(records.values())


def _measure(
    case: Case, records: Mapping[str, Record], failures: dict[str, str], times: bool, rounds: int | None
) -> Mapping[str, list[float]]:
    torch.manual_seed(0)
    inputs = case.inputs()
    calls: dict[str, timer.Call] = {}
    results = {}
    for name, side in case.peers.items():
        try:
            calls[name] = side(*inputs)
            results[name] = calls[name]()
        except Exception as error:  # noqa: BLE001 (a peer may refuse in any way)
            failures[name] = _reason(error)

    check = case.judge(inputs, results)
    sides: dict[str, Side] = {}
    outputs: list[Any] = []
    for row in case.rows:
        try:
            calls[row.group] = row.side(*inputs)
            result = calls[row.group]()
        except (RuntimeError, ValueError) as error:
            records[row.group]["error"] = _reason(error)
            continue
        verdict = check(result)
        records[row.group]["check"] = _written(verdict)
        if verdict.passed:
            sides[row.group], outputs = row.side, list(result) if isinstance(result, (list, tuple)) else [result]
    if not (times and sides):
        return {}

    sides |= {name: case.peers[name] for name in results}
    others = [case.inputs() for _ in range(timer.sets_for([*inputs, *outputs]) - 1)] if case.clock == "graph" else []
    del check, results, outputs
    racers = {name: [calls[name], *(side(*other) for other in others)] for name, side in sides.items()}
    return timer.race(racers, case.clock, rounds)

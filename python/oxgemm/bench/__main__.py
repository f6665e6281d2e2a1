"""The command line of the benchmark."""

import argparse
import contextlib
import dataclasses
import importlib.metadata
import importlib.util
import json
import os
import shlex
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import oxgemm

SUITES = ("attention", "layers", "batches", "groups", "fp8", "matmul", "models", "host")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m oxgemm.bench",
        description="Checks oxgemm's operations and whole models, and times them beside PyTorch's. "
        "Without a card, it checks small cases on the emulator and times nothing.",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input, 3 this machine lacks something.",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", metavar="TEXT", help="the rows whose 'GROUP TYPE NAME' holds this text")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a result file for `oxgemm report`")
    parser.add_argument("--rounds", type=int, metavar="N", help="by default 10, and down to 4 for slow cases")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    parser.add_argument("--no-timing", action="store_true", help="only check; this also fills the compilers' caches")
    parser.add_argument("--shard", default="1/1", metavar="I/N", help="every Nth case, from the Ith")
    return parser


def _ratio(record: dict[str, Any]) -> float | None:
    times = [median(peer["samples_ms"]) for peer in record["peers"] if peer["counts"] and peer["samples_ms"]]
    return min(times) / median(record["samples_ms"]) if times else None


def _line(record: dict[str, Any]) -> str:
    if record["error"]:
        outcome = f"not run: {record['error']}"
    elif not record["samples_ms"]:
        outcome = f"{'passed' if record['check']['passed'] else 'WRONG'}: {record['check']['text']}"
    else:
        sides: list[Any] = [record | {"name": "oxgemm"}, *record["peers"]]
        outcome = ", ".join(f"{it['name']} {median(it['samples_ms']) * 1e3:.1f} µs" for it in sides if it["samples_ms"])
        outcome = outcome if (ratio := _ratio(record)) is None else f"{ratio:.2f}×  {outcome}"
    absent = "".join(f"; no {peer['name']} ({peer['error']})" for peer in record["peers"] if peer["error"])
    return f"{record['group']:33}{record['dtype']:5}{record['name']:44}{outcome}{absent}"


def _print_means(records: list[dict[str, Any]]) -> None:
    groups = defaultdict(list)
    for record in records:
        if (ratio := _ratio(record)) is not None:
            groups[f"{record['suite']:10}{record['group']:33}{record['dtype']:5}"].append(ratio)
    if groups:
        print("\nOur speed over the peer's:")
    for group, ratios in groups.items():
        print(f"{group}mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}, of {len(ratios)}")


def _save(path: Path, device: str, records: list[dict[str, Any]]) -> None:
    command = f"python -m oxgemm.bench {shlex.join(sys.argv[1:])}".strip()
    head = {"format": 1, "kind": "peers", "version": oxgemm.__version__, "command": command, "device": device}
    # A run that is killed leaves a whole file.
    draft = path.with_name(f".{path.name}.partial")
    draft.write_text(json.dumps(head | {"results": records}) + "\n")
    draft.replace(path)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    index, _, count = options.shard.partition("/")
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; there are {', '.join(SUITES)}")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        parser.error(f"--shard is {options.shard!r}, but must be like 2/8")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.out and not (options.out.suffix == ".json" and options.out.parent.is_dir() and not options.out.is_dir()):
        parser.error("--out must name a .json file in a folder that exists")
    if options.out and not os.access(options.out.parent, os.W_OK):
        parser.error(f"--out lies in {options.out.parent}, which you can't write to")
    suites = list(dict.fromkeys(options.suites or SUITES))
    needed = ["torch", *["transformers"] * ("models" in suites)]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        parser.exit(3, f"error: this needs {' and '.join(missing)}: pip install {' '.join(missing)}\n")
    try:
        importlib.import_module("oxgemm.torch")
    except RuntimeError as error:
        parser.exit(3, f"error: {error}\n")

    import torch

    from . import _attention, _models, _products
    from ._case import COMPILED, ON_CARD
    from ._measure import measure

    makers = _attention.cases, _products.layers, _products.batches, _products.groups, _products.fp8, _products.plain
    cases, by_name = [], dict(zip(SUITES, (*makers, _models.cases, _products.host), strict=True))
    left_out = {COMPILED, "Triton"} if not ON_CARD else {COMPILED} if options.no_compile else set()
    for suite in suites:
        for case in by_name[suite]():
            rows = [row for row in case.rows if (options.only or "") in f"{row.group} {case.dtype} {case.name}"]
            peers = {name: side for name, side in case.peers.items() if name not in left_out}
            cases += [(suite, dataclasses.replace(case, rows=rows, peers=peers))] if rows else []
    if not cases:
        parser.error(f"no row holds {options.only!r}")

    device = torch.cuda.get_device_name() if ON_CARD else "CPU tensors"
    software = f"PyTorch {torch.__version__}" + (f", cuDNN {torch.backends.cudnn.version()}" if ON_CARD else "")
    print(f"{device}, {software}")
    records: list[dict[str, Any]] = []
    # A graph can't be captured on the default stream, and a backward pass runs on the stream of its forward pass.
    with torch.cuda.stream(torch.cuda.Stream()) if ON_CARD else contextlib.nullcontext():
        for suite, case in cases[int(index) - 1 :: int(count)]:
            more = f", transformers {importlib.metadata.version('transformers')}" if suite == "models" else ""
            for record in measure(case, ON_CARD and not options.no_timing, options.rounds):
                records.append({"suite": suite, "software": software + more} | record)
                print(_line(record), flush=True)
            torch.cuda.empty_cache()
            if options.out:
                _save(options.out, device, records)
    _print_means(records)
    if any(record["check"] and not record["check"]["passed"] for record in records):
        return 1
    return 3 if any(record["error"] for record in records) else 0


if __name__ == "__main__":
    sys.exit(main())

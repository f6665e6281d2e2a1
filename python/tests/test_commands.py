"""`oxgemm`, and `python -m oxgemm.bench`."""

import json
import math
import sys
from pathlib import Path

import pytest
import torch
from support import python

import oxgemm
from oxgemm.bench import _case, _measure
from oxgemm.bench.__main__ import main


def test_the_command_and_its_statuses():
    assert python("-m", "oxgemm", "--version").stdout == f"oxgemm {oxgemm.__version__}\n"
    assert "wgmma.mma_async" in python("-m", "oxgemm", "ptx", "--variant", "hopper", OXGEMM_BACKEND="emulator").stdout
    assert python("-m", "oxgemm", "multiply", "no.npy", "such.npy").returncode == 2
    assert python("-m", "oxgemm", "--backend", "gpu", CUDA_VISIBLE_DEVICES="").returncode == 3


def test_a_job_script_starts_the_command_and_not_python(tmp_path):
    beside, on_path = Path(sys.executable).with_name("oxgemm"), tmp_path / "oxgemm"
    on_path.touch(0o755)
    script = python("-m", "oxgemm", "job", "--scheduler", "slurm", "--", "--size", "4096", PATH=str(tmp_path)).stdout
    assert f"exec '{beside if beside.exists() else on_path}'" in script


@pytest.mark.skipif(_case.ON_CARD, reason="a card runs the whole benchmark")
def test_every_suite_is_checked_and_the_report_reads_the_file(tmp_path, monkeypatch):
    results, page = tmp_path / "peers.json", tmp_path / "page.html"
    monkeypatch.setattr("sys.argv", ["bench", "--out", str(results)])
    assert main() == 0
    records = json.loads(results.read_text())["results"]
    assert len({record["suite"] for record in records}) == 8
    assert all(record["check"]["passed"] and not record["samples_ms"] for record in records)
    assert python("-m", "oxgemm", "report", results, "-o", page).returncode == 0
    assert "bias and tanh-GELU" in page.read_text()


@pytest.mark.parametrize(
    "spoil", [lambda a, b: a[:, 1:] @ b[1:], lambda a, b: (a @ b).index_fill(0, torch.tensor(3), math.nan)]
)
def test_a_wrong_result_is_not_timed(spoil):
    rows, inputs = [_case.Row("spoilt", _case.side(spoil), [])], lambda: [torch.randn(64, 64), torch.randn(64, 64)]
    (record,) = _measure.measure(_case.Case("", "f32", None, inputs, _case.exact(torch.matmul), rows), True, 1)
    assert record["error"] is None and not record["check"]["passed"] and not record["samples_ms"]


def test_a_result_less_accurate_than_the_peers_fails():
    right, noise = torch.randn(2, 1000), torch.randn(2, 1000) / 100
    check = _case.as_close([right[1:]], [right + noise], lambda whole, part: whole[1:])
    assert check([right - noise]).passed and not check([right + 1.3 * noise]).passed
    assert not check([right.index_fill(0, torch.tensor(0), 0)]).passed
    assert not _case.as_close([right], [right * math.nan])([right + 1]).passed


def test_the_report_sets_each_case_against_its_fastest_peer_that_counts(tmp_path):
    def record(name, *times):
        peers = zip(("cuDNN", "FlashAttention-2", "torch.compile"), (True, True, False), times, strict=True)
        return {
            "suite": "attention",
            "group": "forward",
            "name": name,
            "dtype": "bf16",
            "software": "PyTorch 2",
            "flops": 4e11,
            "check": {"passed": True, "mode": "full", "tolerance": 1},
            "samples_ms": [1, 2, 9],
            "peers": [{"name": name, "counts": counts, "samples_ms": [time]} for name, counts, time in peers],
        }

    results, page = tmp_path / "peers.json", tmp_path / "page.md"
    file = {"format": 1, "kind": "peers", "version": "", "command": "", "device": "H100"}
    file["results"] = [record("short", 1, 3, 0.5), record("long", 20, 16, 2)]
    results.write_text(json.dumps(file))
    page.write_text("".join(f"<!-- results:{it}:attention -->\n<!-- /results -->\n" for it in ("peers", "peer-rows")))
    assert python("-m", "oxgemm", "report", results, "--update", page).returncode == 0
    assert "| forward | bf16 | the faster of cuDNN and FlashAttention-2 | 2 | 2.00 | 0.50 | 0.50 |" in page.read_text()
    assert "| forward | bf16 | long | 2000 | 20000 | 16000 | 2000 | 8.00 | 200 |" in page.read_text()
    file["results"][0]["check"]["passed"] = False
    results.write_text(json.dumps(file))
    assert "wrong, yet timed" in python("-m", "oxgemm", "report", results, "--update", page).stderr

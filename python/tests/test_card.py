"""Streams, graphs, memory and threads."""

import sys
import threading

import pytest
import torch
from support import assert_close

import oxgemm


def long_sum(device="cuda"):
    """Its plan cuts k into parts, and so needs scratch memory."""
    return [torch.randint(-2, 3, (256, 65536), device=device).half() for _ in range(2)]


@pytest.mark.gpu
def test_work_is_queued_on_the_current_stream():
    a, b = long_sum()
    oxgemm.matmul(a, b.T, out_dtype="f32")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        torch.cuda._sleep(2_000_000_000)
        a.neg_()
        c = oxgemm.matmul(a, b.T, out_dtype="f32")
        assert not stream.query()
        assert torch.equal(c.double(), a.double() @ b.T.double())


@pytest.mark.gpu
def test_a_graph_is_replayed_on_new_data():
    (a, b), q = long_sum(), torch.randn(1, 4, 300, 64, device="cuda").half()
    ends = torch.tensor([10, 200], dtype=torch.int32, device="cuda")

    def step():
        grouped = oxgemm.grouped_matmul(a[:, :64], b[:128, :64].reshape(2, 64, 64), ends)
        return oxgemm.matmul(a, b.T), oxgemm.attention(q, q, q, causal=True), grouped

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    a.neg_(), q.normal_(), ends.add_(30)
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)


@pytest.mark.gpu
def test_scratch_memory_is_pytorchs_and_inputs_are_not_copied():
    a, b = long_sum()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    c = oxgemm.matmul(a, b.T)
    assert torch.cuda.memory_allocated() - before == c.nbytes
    assert c.nbytes < torch.cuda.max_memory_allocated() - before < a.nbytes


@pytest.mark.gpu
def test_deterministic_mode_repeats_the_gradients():
    q, k, v = (torch.randn(1, 2, 4096, 128, device="cuda").bfloat16().requires_grad_() for _ in range(3))
    out = oxgemm.attention(q, k, v)
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (torch.autograd.grad(out, q, v.detach(), retain_graph=True)[0] for _ in range(8))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two cards")
def test_tensors_on_the_second_card_while_the_first_is_current():
    a, b = long_sum("cuda:1")
    with torch.cuda.stream(torch.cuda.Stream(1)), torch.cuda.device(0):
        torch.cuda.synchronize(1)
        c = oxgemm.matmul(a.neg_(), b.T, out_dtype="f32")
        assert c.device == a.device and torch.cuda.current_device() == 0
        assert torch.equal(c.double(), a.double() @ b.T.double())


def test_other_threads_run_during_a_call(device):
    """With the longest interval, this thread can go on only when the other lets go of the GIL."""
    a, states = torch.randn(96, 96), []
    array = a.cpu().numpy()

    def multiply():
        states.append("started")
        states.append(oxgemm.matmul(array, array))
        states.append(oxgemm.matmul(a, a))

    interval, thread = sys.getswitchinterval(), threading.Thread(target=multiply)
    sys.setswitchinterval(1000)
    try:
        thread.start()
        meanwhile = list(states)
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert meanwhile == ["started"]
    assert_close(states[2], a.double() @ a.double())

"""NumPy, and other libraries that have DLPack."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support import assert_close, attention, grouped, linear, python

import oxgemm

BF16 = ml_dtypes.bfloat16


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def whole(*shape, dtype=np.float32):
    """Small integers, whose products are exact in every type."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def wide(array):
    return torch.from_numpy(array.astype(np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
@pytest.mark.parametrize(
    "a, b",
    [
        ((5, 7), (7, 3)),
        ((7,), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 5, 7), (7,)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((2, 3, 2, 5, 7), (2, 3, 2, 7, 4)),
        ((2, 1, 3, 1, 2, 7), (2, 1, 2, 7, 3)),
        ((0, 7), (7, 3)),
        ((5, 0), (0, 3)),
        ((2, 1, 0, 2, 7), (3, 1, 7, 3)),
    ],
)
def test_matmul_is_numpys(a, b, dtype):
    a, b = whole(*a, dtype=dtype), whole(*b, dtype=dtype)
    c = oxgemm.matmul(a, b)
    assert type(c) is np.ndarray and c.dtype == dtype
    np.testing.assert_array_equal(c.astype(np.float32), a.astype(np.float32) @ b.astype(np.float32), strict=True)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "layout",
    [
        lambda it: it[::-1],
        lambda it: it[::-2, :, ::-1],
        lambda it: it.transpose(2, 1, 0),
        lambda it: np.broadcast_to(it[0], it.shape),
        lambda it: it.astype(">f4"),
        unaligned,
    ],
)
def test_any_layout_is_read(layout):
    a = layout(whole(4, 4, 4))
    np.testing.assert_array_equal(oxgemm.matmul(a, a), a @ a)
    np.testing.assert_array_equal(oxgemm.linear(a, a[0], a[0, 0], residual=a), a @ a[0].T + a[0, 0] + a)


@pytest.mark.parametrize("place", [np.s_[1:6, 2:5], np.s_[9::-2, 5:2:-1]])
def test_only_the_elements_of_out_are_written(place):
    a, b, buffer, wanted = whole(5, 7), whole(7, 3), np.ones((10, 6), np.float32), np.ones((10, 6), np.float32)
    out, wanted[place] = buffer[place], a @ b
    assert oxgemm.matmul(a, b, out=out) is out
    np.testing.assert_array_equal(buffer, wanted)


def test_options_reach_the_kernels():
    a = np.full((1, 1), 1 + 2**-12, np.float32)
    assert oxgemm.matmul(a, a, variant="tiled") > 1 and oxgemm.matmul(a, a, tf32=True) == 1
    assert oxgemm.linear(a, a) > 1 and oxgemm.linear(a, a, tf32=True) == 1
    a = np.full((1, 1), 17, BF16)
    for name in "f32", "float32", np.float32, np.dtype("f4"), torch.float32:
        assert oxgemm.matmul(a, a, out_dtype=name) == 289


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "gelu_tanh", "silu"])
def test_layers(activation):
    x, weight, bias, residual, up = random(2, 3, 16), random(5, 16), random(5), random(2, 3, 5), random(5, 17)[:, 1:]
    ours = oxgemm.linear(x, weight, bias, activation=activation, residual=residual)
    assert_close(ours, linear(wide(x), wide(weight), wide(bias), activation, wide(residual)))
    ours = oxgemm.gated_linear(x[0, 0], weight, up, activation=activation)
    assert_close(ours, linear(wide(x[0, 0]), wide(weight), None, activation) * (wide(up) @ wide(x[0, 0])))


def test_groups():
    a, b, ends = whole(8, 6), whole(3, 6, 4), np.array([2, 2, 5], np.int32)
    assert_close(oxgemm.grouped_matmul(a, b, ends), grouped(wide(a), wide(b), [2, 2, 5]), 0)
    assert_close(oxgemm.grouped_matmul(a, b[0], ends), grouped(wide(a), wide(b[0]), [2, 2, 5]), 0)


@pytest.mark.parametrize("blocks", [(None, None), ((1, None), (1, None)), ((1, 128), (128, 128))])
@pytest.mark.parametrize("dtype, step", [("e4m3", 2**-4), ("e5m2", 2**-3)])
def test_fp8(blocks, dtype, step):
    quantized, numbers = [], []
    for x, block in zip((random(5, 144), random(130, 144)), blocks, strict=True):
        values, scales = oxgemm.quantize(x, block, dtype)
        rows, columns = (size or 999 for size in block or (None, None))
        number = values.astype(np.float64) * scales.repeat(rows, 0).repeat(columns, 1)[: len(x), :144]
        np.testing.assert_allclose(number, x, rtol=step, atol=1e-5)
        quantized.append((values, scales))
        numbers.append(number)
    (a, a_scale), (b, b_scale), bias = *quantized, random(130)
    assert oxgemm.scaled_matmul(a, b.T, a_scale, b_scale.T).dtype == BF16
    ours = oxgemm.scaled_matmul(a, b.T, a_scale, b_scale.T, bias=bias, out_dtype="f32")
    assert_close(ours, numbers[0] @ numbers[1].T + bias, 2e-3)


def test_a_scale_may_be_a_number():
    a = np.ones((2, 16), ml_dtypes.float8_e4m3fn)
    assert (oxgemm.scaled_matmul(a, a.T, np.float64(0.5), np.float32(3)) == 24).all()
    a = torch.ones(2, 16).to(torch.float8_e4m3fn)
    assert (oxgemm.scaled_matmul(a, a.T, np.float32(0.5), 3) == 24).all()


def test_attention():
    q, k, v = random(2, 4, 5, 8), random(2, 2, 9, 8), random(2, 2, 9, 16)[..., ::-2]
    ours = oxgemm.attention(q, k, v, causal=True, window=(3, None), return_lse=True)
    wanted = attention(wide(q), wide(k), wide(v), causal=True, window=(3, None), return_lse=True)
    assert_close(ours[0], wanted[0])
    assert_close(ours[1], wanted[1])


class Foreign:
    """The least that a library of the array API standard has."""

    def __init__(self, array):
        self.array, self.shape, self.ndim, self.device = array, array.shape, array.ndim, "cpu"
        self.dtype = f"foreign.{array.dtype}"

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __array_namespace__(self):
        return Foreign

    def __setitem__(self, place, other):
        self.array[place] = other.array

    empty = staticmethod(lambda shape, dtype, device: Foreign(np.empty(shape, dtype.removeprefix("foreign."))))
    flip = staticmethod(lambda it, *, axis: Foreign(np.flip(it.array, axis)))
    asarray = staticmethod(lambda it, copy: Foreign(it.array.copy()))


def test_another_library_gets_its_own_kind_back(monkeypatch):
    a, b = whole(5, 7), whole(3, 7)
    c = oxgemm.matmul(Foreign(a[::-1]), Foreign(b.T))
    np.testing.assert_array_equal(c.array, a[::-1] @ b.T)
    oxgemm.matmul(Foreign(a), Foreign(b.T), out=Foreign(c.array[:, ::-1]), out_dtype=c.dtype)
    np.testing.assert_array_equal(c.array[:, ::-1], a @ b.T)
    # As in JAX, whose arrays are immutable, and on no device while they are traced.
    monkeypatch.delattr(Foreign, "__setitem__")
    with pytest.raises(ValueError, match="read-only"):
        oxgemm.matmul(Foreign(a), Foreign(b.T), out=c)
    del c.device
    with pytest.raises(TypeError, match="a is .* no memory"):
        oxgemm.matmul(c, Foreign(b))


@pytest.mark.gpu
def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b = cupy.asarray(whole(2, 50, 70)), cupy.asarray(whole(70, 30))
        np.testing.assert_array_equal(oxgemm.matmul(a[:, ::-1], b).get(), a.get()[:, ::-1] @ b.get())
        out = oxgemm.matmul(a, b)
        stream.begin_capture()
        oxgemm.matmul(a, b, out=out)
        graph = stream.end_capture()
        a += 1
        graph.launch(stream)
        np.testing.assert_array_equal(out.get(), a.get() @ b.get())


@pytest.mark.gpu
def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    x, weight = jnp.asarray(whole(2, 5, 16, dtype=BF16)), jnp.asarray(whole(8, 16, dtype=BF16))
    out = oxgemm.linear(x, weight, activation="relu")
    assert type(out) is type(x) and out.device == x.device
    np.testing.assert_array_equal(np.asarray(out), np.maximum(np.asarray(x @ weight.T), 0))


def test_numpy_is_all_it_needs_and_the_emulator_says_that_it_runs():
    script = """if True:
        import sys
        sys.modules["torch"] = sys.modules["ml_dtypes"] = None
        import numpy as np, oxgemm
        a = np.ones((2, 2), np.float32)
        print(oxgemm.matmul(a, a).sum())
        oxgemm.quantize(a)
    """
    done = python("-c", script, OXGEMM_BACKEND="auto", CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "8.0\n" and "EmulatorWarning" in done.stderr
    assert "RuntimeError: numpy has no float8_e4m3fn without ml_dtypes" in done.stderr
    done = python("-c", script, OXGEMM_BACKEND="gpu", CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "" and done.stderr.splitlines()[-1].startswith("RuntimeError")

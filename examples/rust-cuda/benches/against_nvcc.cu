// Times the example's tiled GEMM and softmax beside the same kernels in CUDA C++, and prints a CSV table.
// Usage: against_nvcc KERNELS.ptx. `against-nvcc.sh` builds and runs it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t TILE = 16, THREADS = 256;

// The slices' lengths are unused. Rust checks them once, before its loops.
__global__ void gemm_tiled(const float *__restrict__ a, size_t, const float *__restrict__ b, size_t, float *c, size_t m,
                           size_t n, size_t k, float alpha, float beta) {
    __shared__ float A[TILE][TILE], B[TILE][TILE];
    const size_t x = threadIdx.x, y = threadIdx.y, row = blockIdx.x * TILE + y, col = blockIdx.y * TILE + x;
    float sum = 0;
    for (size_t start = 0; start < k; start += TILE) {
        const float from_a = row < m && start + x < k ? a[row * k + start + x] : 0;
        const float from_b = col < n && start + y < k ? b[(start + y) * n + col] : 0;
        A[y][x] = from_a;
        B[y][x] = from_b;
        __syncthreads();
        for (size_t i = 0; i < TILE; i++) sum += A[y][i] * B[i][x];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = beta == 0 ? alpha * sum : alpha * sum + beta * c[row * n + col];
}

template <class Combine> __device__ float across_block(float value, Combine combine) {
    __shared__ float of_warp[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (size_t i = 1; i < THREADS / 32; i++) value = combine(value, of_warp[i]);
    __syncthreads();
    return value;
}

__global__ void softmax(const float *__restrict__ scores, size_t, float *shares, size_t cols) {
    const size_t start = blockIdx.x * cols;
    const float *row = scores + start;
    float top = -INFINITY, sum = 0;
    for (size_t i = threadIdx.x; i < cols; i += THREADS) top = fmaxf(top, row[i]);
    top = across_block(top, [](float a, float b) { return fmaxf(a, b); });
    for (size_t i = threadIdx.x; i < cols; i += THREADS) sum += expf(row[i] - top);
    const float scale = 1 / across_block(sum, [](float a, float b) { return a + b; });
    for (size_t i = threadIdx.x; i < cols; i += THREADS) shares[start + i] = expf(row[i] - top) * scale;
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "error: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

constexpr size_t ELEMENTS = 1 << 26;
constexpr int ROUNDS = 11, LAUNCHES = 4;

// Runs the two in turn, so that a change of clocks affects both, and fails unless they write the same to `out`.
static void compare(const char *name, size_t rows, size_t cols, const void *rust, const void *cpp, dim3 grid, dim3 block,
                    void **arguments, float *out) {
    const void *kernels[] = {rust, cpp};
    std::vector<float> times[2], results[2];
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    for (int turn = 0; turn < 2 * (ROUNDS + 1); turn++) {
        const int which = turn % 2;
        if (turn < 2) check(cudaMemset(out, 0xff, rows * cols * sizeof(float)));
        check(cudaEventRecord(start));
        for (int i = 0; i < LAUNCHES; i++) check(cudaLaunchKernel(kernels[which], grid, block, arguments, 0, nullptr));
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        if (turn < 2) {
            results[which].resize(rows * cols);
            check(cudaMemcpy(results[which].data(), out, rows * cols * sizeof(float), cudaMemcpyDeviceToHost));
        } else {
            check(cudaEventElapsedTime(&times[which].emplace_back(), start, end));
        }
    }
    const auto agree = [](float a, float b) { return std::fabs(a - b) <= 1e-5f * std::fabs(b); };
    if (!std::equal(results[0].begin(), results[0].end(), results[1].begin(), agree)) {
        std::fprintf(stderr, "error: the two forms of %s disagree\n", name);
        std::exit(1);
    }
    for (auto &list : times) std::sort(list.begin(), list.end());
    const float ours = times[0][ROUNDS / 2] * 1000 / LAUNCHES, theirs = times[1][ROUNDS / 2] * 1000 / LAUNCHES;
    std::printf("%s,%zux%zu,%.1f,%.1f,%.2f\n", name, rows, cols, ours, theirs, theirs / ours);
}

int main(int count, char **words) {
    if (count != 2) return std::fprintf(stderr, "usage: against_nvcc KERNELS.ptx\n"), 2;
    cudaLibrary_t library;
    cudaKernel_t rust_gemm, rust_softmax;
    cudaDeviceProp card;
    check(cudaGetDeviceProperties(&card, 0));
    check(cudaLibraryLoadFromFile(&library, words[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(cudaLibraryGetKernel(&rust_gemm, library, "gemm_tiled"));
    check(cudaLibraryGetKernel(&rust_softmax, library, "softmax"));

    std::vector<float> numbers(ELEMENTS);
    for (size_t i = 0; i < ELEMENTS; i++) numbers[i] = (i * 2654435761u % 65521) / 16384.0f;
    float *in, *out;
    check(cudaMalloc(&in, ELEMENTS * sizeof(float)));
    check(cudaMalloc(&out, ELEMENTS * sizeof(float)));
    check(cudaMemcpy(in, numbers.data(), ELEMENTS * sizeof(float), cudaMemcpyHostToDevice));

    std::printf("# One %s, nvcc %d.%d at -O3. The median of %d rounds of %d launches, the two forms in turn.\n", card.name,
                __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, ROUNDS, LAUNCHES);
    std::printf("Kernel,Output,Rust (µs),CUDA C++ (µs),Rust's speed\n");
    for (size_t side : {1024, 2000, 4096}) {
        size_t len = side * side;
        float *b = in + len, alpha = 1.5f, beta = 0;
        void *arguments[] = {&in, &len, &b, &len, &out, &side, &side, &side, &alpha, &beta};
        compare("gemm_tiled", side, side, rust_gemm, (const void *)gemm_tiled, dim3(side / TILE, side / TILE),
                dim3(TILE, TILE), arguments, out);
    }
    for (size_t cols : {300, 1000, 4096, 32768}) {
        size_t rows = ELEMENTS / cols, len = rows * cols;
        void *arguments[] = {&in, &len, &out, &cols};
        compare("softmax", rows, cols, rust_softmax, (const void *)softmax, rows, THREADS, arguments, out);
    }
}

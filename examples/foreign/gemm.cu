// A GEMM with the signature that `oxgemm --ptx` launches:
//   nvcc --ptx -arch=sm_80 gemm.cu && oxgemm --ptx gemm.ptx --block 16x16 --shared 2048
#include <cstdint>

constexpr int TILE = 16;

extern "C" __global__ void gemm(int m, int n, int k, float alpha,
                                const float *a, int64_t a_row, int64_t a_col,
                                const float *b, int64_t b_row, int64_t b_col,
                                float beta, float *c, int64_t c_row, int64_t c_col) {
    extern __shared__ float tiles[][TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const int64_t row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

    float sum = 0;
    for (int64_t start = 0; start < k; start += TILE) {
        tiles[0][y][x] = row < m && start + x < k ? a[row * a_row + (start + x) * a_col] : 0;
        tiles[1][y][x] = start + y < k && col < n ? b[(start + y) * b_row + col * b_col] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += tiles[0][y][i] * tiles[1][i][x];
        __syncthreads();
    }
    if (row < m && col < n) {
        float &out = c[row * c_row + col * c_col];
        // With beta zero, C may hold NaN and must not be read.
        out = alpha * sum + (beta == 0 ? 0 : beta * out);
    }
}

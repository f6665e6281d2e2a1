/* Linked in front of mock_driver.c, this gives the mock card memory, a clock that only work moves, and a cuBLAS that
 * multiplies f32. With k = 13 that cuBLAS faults the card, and with k = 14 it leaves out the last product. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(name) \
    int name(void) { return 0; }
#define MAKES(name) \
    int name(void **made) { return *made = calloc(1, 64), 0; }

static int fault;
/* In milliseconds: how late the next call will be, as the first after the host has checked a result is. */
static double lateness;
int cuCtxSynchronize(void) { return fault; }
int cuStreamSynchronize(void) { return fault; }
int cuMemAlloc_v2(void **address, size_t bytes) { return posix_memalign(address, 256, bytes); }
int cuMemFree_v2(void *address) { return free(address), 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes), fault; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes), lateness = 0.5, fault; }
/* Larger ranges only sweep the cache, and would slow the test. */
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes >> 20 ? 0 : bytes), fault; }
int cuMemsetD8_v2(void *to, uint8_t byte, size_t bytes) { return memset(to, byte, bytes >> 20 ? 0 : bytes), fault; }

/* In milliseconds. An event holds the time of its record, and a graph the time that a replay takes. */
static double now, *graph;
MAKES(cuEventCreate)
int cuEventRecord(double *event) { return *event = now, fault; }
int cuEventElapsedTime(float *ms, double *start, double *end) { return *ms = *end - *start, fault; }
int cuStreamBeginCapture_v2(void) { return graph = calloc(1, sizeof *graph), fault; }
int cuStreamEndCapture(void *stream, double **made) { return *made = graph, graph = NULL, fault; }
int cuGraphInstantiateWithFlags(double **made, double *from) { return *made = from, fault; }
int cuGraphLaunch(double *replayed) { return now += *replayed + 0.01, fault; }
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuGraphUpload)

typedef struct {
    int64_t rows, cols, ld;
} Layout;

/* Column-major, as BLAS is. In a graph a call only takes time: half as much if the call before had the same A. */
static int gemm(double ms, int ta, int tb, int m, int n, int k, float alpha, float *a, int lda, float *b, int ldb,
                float beta, float *c, int ldc) {
    static float *cached;
    if (lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return 7;
    if (graph) return *graph += *graph && a == cached ? ms / 2 : ms, cached = a, 0;
    for (int i = 0; i < m * n; i++) {
        int row = i % m, col = i / m;
        float sum = 0, *out = &c[row + col * ldc];
        for (int p = 0; p < k - (k == 14); p++)
            sum += a[ta ? p + row * lda : row + p * lda] * b[tb ? col + p * ldb : p + col * ldb];
        *out = alpha * sum + (beta ? beta * *out : 0);
    }
    if (k == 13) fault = 700;
    return now += ms + lateness, lateness = 0, 0;
}

int cublasGemmEx(void *handle, int ta, int tb, int m, int n, int k, float *alpha, float *a, int a_type, int lda,
                 float *b, int b_type, int ldb, float *beta, float *c, int c_type, int ldc, int compute) {
    return compute == 68 ? gemm(0.3, ta, tb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc) : 15;
}

/* The first suggestion is refused after all, and the third is the fastest. */
int cublasLtMatmul(void *handle, int *operation, float *alpha, float *a, Layout *x, float *b, Layout *y, float *beta,
                   float *c, Layout *z, float *d, Layout *w, uint64_t *algorithm) {
    int ta = operation[3], tb = operation[4], k = ta ? x->rows : x->cols;
    if (!*algorithm || (ta ? x->cols : x->rows) != z->rows || (tb ? y->rows : y->cols) != z->cols) return 15;
    return gemm(*algorithm == 2 ? 0.2 : 0.21, ta, tb, z->rows, z->cols, k, *alpha, a, x->ld, b, y->ld, *beta, d, w->ld);
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *wishes,
                                   int room, uint64_t (*suggestions)[12], int *count) {
    for (*count = 0; *count < room; ++*count) suggestions[*count][0] = *count;
    return 0;
}

int cublasLtMatrixLayoutCreate(Layout **made, int type, int64_t rows, int64_t cols, int64_t ld) {
    return *made = malloc(sizeof **made), **made = (Layout){rows, cols, ld}, 0;
}
int cublasLtMatmulDescSetAttribute(int *operation, int which, int *value) { return operation[which] = *value, 0; }
int cublasGetProperty(int which, int *value) { return *value = which ? 0 : 13, 0; }
MAKES(cublasCreate_v2)
MAKES(cublasLtCreate)
MAKES(cublasLtMatmulDescCreate)
MAKES(cublasLtMatmulPreferenceCreate)
SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasLtDestroy)
SUCCEEDS(cublasLtMatmulDescDestroy)
SUCCEEDS(cublasLtMatmulPreferenceDestroy)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
SUCCEEDS(cublasLtMatrixLayoutDestroy)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)

/* oxgemm: matrix products, layers and attention on NVIDIA GPUs. Link with -loxgemm. See docs/library.md. */
#ifndef OXGEMM_H
#define OXGEMM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Element types. A and B share one; C has the same or OXGEMM_F32. OXGEMM_TF32 is float in memory. */
enum { OXGEMM_F32 = 0, OXGEMM_TF32 = 1, OXGEMM_F16 = 2, OXGEMM_BF16 = 3 };

/* What the functions return. After a refusal C is untouched, and oxgemm_last_error() gives the cause. */
enum {
    OXGEMM_OK = 0,
    OXGEMM_BAD_INPUT = 2,
    OXGEMM_UNAVAILABLE = 3 /* no driver, no card, the wrong card, too little memory, or a driver error */
};

/* Element (i, j) is data[i * row_stride + j * col_stride]. A stride of 0 repeats a row or column of A or B. */
typedef struct {
    void   *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride; /* in elements */
    int32_t dtype;
} oxgemm_matrix;

/* Device pointers, in the caller's current context. Asynchronous on `stream` (a CUstream or cudaStream_t).
 * variant NULL means "auto". Safe from many threads, on many streams, and under graph capture. */
int oxgemm_gemm(const char *variant, float alpha, const oxgemm_matrix *a, const oxgemm_matrix *b,
                float beta, const oxgemm_matrix *c, void *stream);

/* Host pointers. Blocks. Uses the GPU, else the emulator. */
int oxgemm_gemm_host(const char *variant, float alpha, const oxgemm_matrix *a, const oxgemm_matrix *b,
                     float beta, const oxgemm_matrix *c);

/* Flags of oxgemm_options. */
enum {
    /* Fail rather than take another plan, whose bits may differ, when scratch memory is short. */
    OXGEMM_NO_REPLAN = 1,
    /* For the functions on tensors: their data is the host's. The call blocks, on the GPU or else the emulator. */
    OXGEMM_ON_HOST = 2,
    /* For the functions on tensors: run nothing, and set oxgemm_last_workspace_size(). Data may be NULL. */
    OXGEMM_PLAN_ONLY = 4
};

/* Start from OXGEMM_OPTIONS_INIT. Later versions add fields at the end, where zero means the default. */
typedef struct {
    size_t   size;            /* sizeof(oxgemm_options) */
    uint64_t flags;
    void    *workspace;       /* device memory aligned to 256 bytes, or NULL for the library's pool */
    size_t   workspace_bytes;
} oxgemm_options;

#define OXGEMM_OPTIONS_INIT { sizeof(oxgemm_options), 0, NULL, 0 }

/* oxgemm_gemm with options, which may be NULL. The workspace is in use until the stream has passed the call. */
int oxgemm_gemm_ex(const char *variant, float alpha, const oxgemm_matrix *a, const oxgemm_matrix *b,
                   float beta, const oxgemm_matrix *c, void *stream, const oxgemm_options *options);

/* The workspace with which this call takes its best plan; often 0. Only the alignment of each data pointer
 * matters, and NULL counts as aligned. */
int oxgemm_workspace_size(const char *variant, float alpha, const oxgemm_matrix *a, const oxgemm_matrix *b,
                          float beta, const oxgemm_matrix *c, size_t *bytes);

/* ---- Operations on tensors ----
 *
 * Each function takes a struct of arguments. Set its `size` to its sizeof, and leave what you don't use zero; later
 * versions add fields at the end. `stream` and `options` are as for oxgemm_gemm_ex. A refused call writes nothing. */

/* More element types. OXGEMM_BOOL is a byte, of which any but zero is true. */
enum { OXGEMM_E4M3 = 4, OXGEMM_E5M2 = 5, OXGEMM_BOOL = 6, OXGEMM_I32 = 7 };

/* As a side of a block or of a window: no limit. */
enum { OXGEMM_ALL = -1 };

/* The first `rank` entries of shape and strides count. Strides are in elements, and 0 repeats an input. */
typedef struct {
    void   *data;
    int32_t dtype, rank;
    int64_t shape[4], strides[4];
} oxgemm_tensor;

/* c = alpha * a * b + beta * c for each matrix of a batch. See docs/batches.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *a, *b, *c; /* [.., m, k], [.., k, n], [.., m, n]; a's and b's leading axes broadcast */
    float alpha, beta;              /* alpha has no default: set it */
    const char *variant;
} oxgemm_batched_args;

int oxgemm_batched(const oxgemm_batched_args *args, void *stream, const oxgemm_options *options);

/* Products of groups whose ends are read on the device. See docs/batches.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *a, *b;   /* [rows, k] and [groups, k, n]; or [m, k] and [k, n], to divide k */
    const oxgemm_tensor *offsets; /* [groups] of OXGEMM_I32 */
    const oxgemm_tensor *out;     /* [rows, n]; or [groups, m, n] */
} oxgemm_grouped_args;

int oxgemm_grouped(const oxgemm_grouped_args *args, void *stream, const oxgemm_options *options);

/* out = activation(x * weight^T + bias) * (x * up_weight^T) + residual. See docs/layers.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *x, *weight, *out; /* [m, k], [n, k], [m, n]; all that follows is optional */
    const oxgemm_tensor *bias;             /* [n] */
    const char *activation;                /* "relu", "gelu", "gelu_tanh" or "silu" */
    const oxgemm_tensor *residual;         /* [m, n]; it may be out itself */
    const oxgemm_tensor *up_weight;        /* [n, k] */
    const oxgemm_tensor *kept, *kept_up;   /* receive the value before the activation, and x * up_weight^T */
} oxgemm_linear_args;

int oxgemm_linear(const oxgemm_linear_args *args, void *stream, const oxgemm_options *options);

/* Rounds x to FP8 values, with an f32 scale for each block of its last two axes. See docs/fp8.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *x, *values, *scales; /* the scales have x's shape, counted in blocks */
    int64_t block[2];                         /* rows and columns, such as {1, 128}, or OXGEMM_ALL */
} oxgemm_quantize_args;

int oxgemm_quantize(const oxgemm_quantize_args *args, void *stream, const oxgemm_options *options);

/* The product of FP8 matrices, each value times its scale. See docs/fp8.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *a, *b;             /* [m, k], [k, n] */
    const oxgemm_tensor *a_scale, *b_scale; /* one number each; [m, 1] and [1, n]; or by 1x128 and 128x128 blocks */
    const oxgemm_tensor *out;               /* [m, n]; all that follows is optional */
    const oxgemm_tensor *bias;              /* [n] */
    const oxgemm_tensor *offsets;           /* divides a's rows into groups; b and b_scale then lead with that axis */
    int64_t fast_accumulation;
} oxgemm_scaled_args;

int oxgemm_scaled(const oxgemm_scaled_args *args, void *stream, const oxgemm_options *options);

/* out = softmax(scale * q * k^T + mask) * v, or its gradients. See docs/attention.md. */
typedef struct {
    size_t size;
    const oxgemm_tensor *q, *k, *v, *out; /* [batch, heads, length, size]; all that follows is optional */
    const oxgemm_tensor *lse;             /* f32, q's shape without its last axis: each query's log-sum-exp */
    const oxgemm_tensor *mask;            /* OXGEMM_BOOL (true attends) or added; broadcasts */
    const oxgemm_tensor *key_lengths;     /* [batch] of OXGEMM_I32 */
    const oxgemm_tensor *query_offsets, *key_offsets; /* [sequences + 1]; the tensors are then [tokens, heads, size] */
    const oxgemm_tensor *d_out, *d_q, *d_k, *d_v;     /* with these the call reads out and lse, and writes gradients */
    const float *scale;                   /* NULL is 1 / sqrt(size) */
    const int64_t *window;                /* two counts of keys, to the left and the right, or OXGEMM_ALL */
    int32_t causal;                       /* the last query lines up with the last key */
    int32_t repeatable;                   /* d_q has the same bits every time */
    const char *variant;
} oxgemm_attention_args;

int oxgemm_attention(const oxgemm_attention_args *args, void *stream, const oxgemm_options *options);

/* The workspace with which this thread's last OXGEMM_PLAN_ONLY call takes its best plan. */
size_t oxgemm_last_workspace_size(void);

/* ---- For all functions ---- */

/* Forgets cached plans and frees the current context's idle scratch memory. Graphs keep theirs. */
int oxgemm_release_caches(void);

/* Why this thread's last call failed, or "". Valid until the thread's next call that returns a status. */
const char *oxgemm_last_error(void);

/* What this thread's last call did instead of the usual (another plan, or the emulator), or "". Valid as long. */
const char *oxgemm_last_note(void);

const char *oxgemm_version(void);

#ifdef __cplusplus
}
#endif

#endif

/* oxgemm: C = alpha * A * B + beta * C on NVIDIA GPUs. Link with -loxgemm. See docs/library.md. */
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
    OXGEMM_NO_REPLAN = 1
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

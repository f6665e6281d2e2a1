/* Goes ahead of the mock driver, and prints what happens on the card, with cudarc's objects by their names.
 * cudarc makes streams with cuStreamCreate and buffers with cuMemAllocAsync, and oxgemm with neither. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int cuCtxGetCurrent(void **context);
int cuMemAlloc_v2(uint64_t *address, size_t bytes);

static void *their_context, *their_stream;
static uint64_t buffers[2];
static int allocated;

static int tell(const char *what, void *stream) {
    void *context;
    cuCtxGetCurrent(&context);
    return printf("%s%s\n", what, stream == their_stream && context == their_context ? "" : " elsewhere"), 0;
}

/* oxgemm gives the driver the first 16 words of a kernel's parameters. */
static int launch(void *stream, uint64_t **words) {
    for (int i = 0; i < 16; i++) {
        if (*words[i] == buffers[0] || *words[i] == buffers[1]) {
            tell(*words[i] == buffers[0] ? "kernel on A" : "kernel on C", stream);
        }
    }
    return tell("launch", stream);
}

int cuStreamCreate(void **stream) { return *stream = their_stream = buffers, cuCtxGetCurrent(&their_context); }
int cuMemAllocAsync(uint64_t *address, size_t bytes) {
    return cuMemAlloc_v2(address, bytes), buffers[allocated++ % 2] = *address, 0;
}
int cuLaunchKernel(void *f, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, void *words) {
    return launch(stream, words);
}
int cuLaunchKernelEx(void **config, void *f, void *words) { return launch(config[4], words); }
int cuMemsetD8Async(uint64_t to, char value, size_t bytes, void *stream) { return tell("clear", stream); }
int cuMemcpyHtoDAsync_v2(uint64_t to, void *from, size_t bytes, void *stream) { return tell("upload", stream); }
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
    return memset(to, 0, bytes), tell("download", stream);
}
int cuMemcpyHtoD_v2(void) { return tell("copy", 0); }
int cuMemcpyDtoH_v2(void) { return tell("copy", 0); }
int cuStreamSynchronize(void *stream) { return tell("wait", stream); }
int cuCtxSynchronize(void) { return their_stream ? tell("wait", 0) : 0; }

int cuEventCreate(void **event) { return *event = event, 0; }
int cuEventRecord(void) { return 0; }
int cuEventDestroy_v2(void) { return 0; }
int cuStreamWaitEvent(void) { return 0; }
int cuStreamDestroy_v2(void) { return 0; }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }

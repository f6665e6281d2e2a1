/* Multiplies two host matrices through the C ABI: on the GPU if there is one, else on the emulator.
 *
 *     cc host/examples/multiply.c -Ihost/include -Ltarget/release -loxgemm -o multiply
 *     LD_LIBRARY_PATH=target/release ./multiply
 */
#include <stdio.h>

#include "oxgemm.h"

int main(void) {
    float a_data[2 * 3] = {1, 2, 3, 4, 5, 6};
    float b_data[2 * 3] = {7, 9, 11, 8, 10, 12};
    float c_data[2 * 2];

    oxgemm_matrix a = {a_data, 2, 3, 3, 1, OXGEMM_F32};
    oxgemm_matrix b = {b_data, 3, 2, 1, 3, OXGEMM_F32}; /* column-major: the strides say so */
    oxgemm_matrix c = {c_data, 2, 2, 2, 1, OXGEMM_F32};

    int status = oxgemm_gemm_host(NULL, 1.0f, &a, &b, 0.0f, &c);
    if (status != OXGEMM_OK) {
        fprintf(stderr, "oxgemm %s: %s\n", oxgemm_version(), oxgemm_last_error());
        return status;
    }
    if (*oxgemm_last_note()) {
        fprintf(stderr, "note: %s\n", oxgemm_last_note());
    }
    printf("%g %g\n%g %g\n", c_data[0], c_data[1], c_data[2], c_data[3]);
    return 0;
}

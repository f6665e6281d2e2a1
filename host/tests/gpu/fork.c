/* Multiplies, forks, and prints the last element of the child's product. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "oxgemm.h"

enum { SIDE = 96 };

static float multiply(float alpha) {
    static float one = 1, c[SIDE * SIDE];
    oxgemm_matrix a = {&one, SIDE, 3, 0, 0, OXGEMM_F32}, b = {&one, 3, SIDE, 0, 0, OXGEMM_F32};
    oxgemm_matrix out = {c, SIDE, SIDE, SIDE, 1, OXGEMM_F32};
    return oxgemm_gemm_host("tiled", alpha, &a, &b, 0, &out) == 0 ? c[SIDE * SIDE - 1] : -1;
}

int main(void) {
    multiply(1);
    if (fork() == 0) {
        alarm(60); /* A hang must fail the test. */
        printf("%g\n", multiply(2));
    } else {
        wait(NULL);
    }
    return 0;
}

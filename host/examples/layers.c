/* Each operation on tensors, on the host's memory. With device pointers, leave out OXGEMM_ON_HOST and give a stream.
 * cc layers.c -I../include -L../../target/release -loxgemm */
#include <stdio.h>
#include <stdlib.h>

#include "oxgemm.h"

static void check(int status) {
    if (status != OXGEMM_OK) {
        fprintf(stderr, "%s\n", oxgemm_last_error());
        exit(status);
    }
}

int main(void) {
    oxgemm_options host = OXGEMM_OPTIONS_INIT;
    host.flags = OXGEMM_ON_HOST;
    float x_data[] = {1, 2, 3, 4}, w_data[] = {1, 1, 1, -1}, bias_data[] = {10, 0}, y[4];
    oxgemm_tensor x = {x_data, OXGEMM_F32, 2, {2, 2}, {2, 1}}, w = {w_data, OXGEMM_F32, 2, {2, 2}, {2, 1}};
    oxgemm_tensor bias = {bias_data, OXGEMM_F32, 1, {2}, {1}}, out = {y, OXGEMM_F32, 2, {2, 2}, {2, 1}};

    oxgemm_linear_args linear = {sizeof linear, .x = &x, .weight = &w, .out = &out, .bias = &bias, .activation = "relu"};
    check(oxgemm_linear(&linear, NULL, &host));
    printf("linear %g %g %g %g\n", y[0], y[1], y[2], y[3]);

    /* Each row of x times the same row of w, as a column. */
    oxgemm_tensor rows = {x_data, OXGEMM_F32, 3, {2, 1, 2}, {2, 0, 1}};
    oxgemm_tensor columns = {w_data, OXGEMM_F32, 3, {2, 2, 1}, {2, 1, 0}}, dots = {y, OXGEMM_F32, 3, {2, 1, 1}, {1}};
    oxgemm_batched_args batched = {sizeof batched, .a = &rows, .b = &columns, .c = &dots, .alpha = 2};
    check(oxgemm_batched(&batched, NULL, &host));
    printf("batched %g %g\n", y[0], y[1]);

    /* The first group is empty, so both rows go to the second. */
    int32_t ends[] = {0, 2};
    oxgemm_tensor offsets = {ends, OXGEMM_I32, 1, {2}, {1}}, column = {y, OXGEMM_F32, 2, {2, 1}, {1}};
    oxgemm_grouped_args grouped = {sizeof grouped, .a = &x, .b = &columns, .offsets = &offsets, .out = &column};
    check(oxgemm_grouped(&grouped, NULL, &host));
    printf("grouped %g %g\n", y[0], y[1]);

    uint8_t bytes[4];
    float scale_data;
    oxgemm_tensor values = {bytes, OXGEMM_E4M3, 2, {2, 2}, {2, 1}}, scale = {&scale_data, OXGEMM_F32, 2, {1, 1}, {0}};
    oxgemm_quantize_args quantize = {sizeof quantize, &w, &values, &scale, {OXGEMM_ALL, OXGEMM_ALL}};
    check(oxgemm_quantize(&quantize, NULL, &host));
    oxgemm_scaled_args scaled = {sizeof scaled, .a = &values, .b = &values, .a_scale = &scale, .b_scale = &scale, .out = &out};
    check(oxgemm_scaled(&scaled, NULL, &host));
    printf("scaled %.3g %.3g\n", y[0], y[3]);

    /* Equal scores, and a window of one key to the left. Each value is repeated along its head. */
    float zero = 0, o[4 * 8];
    int64_t window[] = {1, 0};
    oxgemm_tensor q = {&zero, OXGEMM_F32, 4, {1, 1, 4, 8}, {0}}, v = {x_data, OXGEMM_F32, 4, {1, 1, 4, 8}, {0, 0, 1, 0}};
    oxgemm_tensor attended = {o, OXGEMM_F32, 4, {1, 1, 4, 8}, {0, 0, 8, 1}};
    oxgemm_attention_args attention = {sizeof attention, .q = &q, .k = &q, .v = &v, .out = &attended, .window = window};
    check(oxgemm_attention(&attention, NULL, &host));
    printf("attention %g %g %g %g\n", o[0], o[8], o[16], o[24]);
    return 0;
}

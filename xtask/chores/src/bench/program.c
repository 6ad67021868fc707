/* A program to record: so many steps of a small network's training, or with no argument, the nanoseconds of an empty call. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROW = 101, N = 111, T };
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
void cblas_saxpy(int, float, const float *, int, float *, int);

static float *filled(int count) {
    float *all = malloc(count * sizeof *all);
    for (int i = 0; i < count; i++) all[i] = (rand() % 201 - 100) * 1e-3f;
    return all;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int count, char **words) {
    enum { BATCH = 24, IN = 300, HIDDEN = 200, CALLS = 2000000 };
    float *x = filled(BATCH * IN), *w = filled(IN * HIDDEN), *dw = filled(IN * HIDDEN), *h = filled(BATCH * HIDDEN), *dx = filled(BATCH * IN);
    if (count == 1) {
        double started = nanoseconds();
        for (int call = 0; call < CALLS; call++) cblas_sgemm(ROW, N, N, 0, 0, 0, 1, x, 1, w, 1, 0, h, 1);
        return printf("%f\n", (nanoseconds() - started) / CALLS) < 0;
    }
    for (int step = 0; step < atoi(words[1]); step++) {
        cblas_sgemm(ROW, N, N, BATCH, HIDDEN, IN, 1, x, IN, w, HIDDEN, 0, h, HIDDEN);
        for (int i = 0; i < BATCH * HIDDEN; i++) h[i] -= 0.01f * (i % 5);
        cblas_sgemm(ROW, N, T, BATCH, IN, HIDDEN, 1, h, HIDDEN, w, HIDDEN, 0, dx, IN);
        cblas_sgemm(ROW, T, N, IN, HIDDEN, BATCH, 1, x, IN, h, HIDDEN, 0, dw, HIDDEN);
        cblas_saxpy(IN * HIDDEN, -1e-6f, dw, 1, w, 1);
    }
}

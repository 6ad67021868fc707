/* Makes known calls of BLAS in the way that its argument names, and prints what they give. */
#include <complex.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROW = 101, COL, N = 111, T, C, UPPER = 121, LOWER, NON_UNIT = 131, UNIT, LEFT = 141, RIGHT };
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
void cblas_zgemv(int, int, int, int, const void *, const void *, int, const void *, int, const void *, void *, int);
void cblas_dtrsm(int, int, int, int, int, int, int, double, const double *, int, double *, int);
void cblas_zdotc_sub(int, const void *, int, const void *, int, void *);
double cblas_ddot(int, const double *, int, const double *, int);
float snrm2_(const int *, const float *, const int *);

static float s[3][400];
static double d[2][400];
static double complex z[3][400];

static void *dots(void *count) {
    for (long i = 0; i < (long)count; i++) cblas_ddot(8, d[0], 1, d[1], 1);
    return NULL;
}

static void each_kind(void) {
    for (int i = 0; i < 3; i++) cblas_sgemm(ROW, N, T, 4, 5, 6, 1, s[0], 9, s[1], 6, 0, s[2], 5);
    cblas_sgemm(COL, N, N, 4, 5, 6, 2.75f, s[0], 4, s[1], 6, 1, s[2], 4);
    double complex alpha = 2 + 3 * I, beta = -1, dot;
    cblas_zgemv(ROW, C, 3, 7, &alpha, z[0], 7, z[1], 2, &beta, z[2], -1);
    cblas_zdotc_sub(7, z[0], 1, z[2], 1, &dot);
    cblas_dtrsm(COL, RIGHT, LOWER, T, UNIT, 5, 3, 1, d[0], 3, d[1], 5);
    int n = 20, one = 1;
    printf("%a %a %a %a\n", snrm2_(&n, s[2], &one), creal(dot), cimag(dot), cblas_ddot(15, d[0], 1, d[1], 1));
}

int main(int count, char **words) {
    for (int i = 0; i < 400; i++) {
        s[0][i] = s[1][i] = d[0][i] = d[1][i] = i % 7 - 2.5;
        z[0][i] = z[1][i] = i % 5 + I * (i % 3);
    }
    const char *way = count > 1 ? words[1] : "";
    if (!strcmp(way, "threads")) {
        pthread_t threads[40];
        for (int i = 0; i < 40; i++) pthread_create(&threads[i], NULL, dots, (void *)5000);
        for (int i = 0; i < 40; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(way, "children")) {
        dots((void *)100);
        for (int i = 0; i < 2; i++) {
            if (fork()) continue;
            dots((void *)1000);
            for (int file = 3; file < 1024; file++) close(file);
            execl(words[0], words[0], "dlsym", NULL);
        }
        while (wait(NULL) > 0) {}
    } else if (!strcmp(way, "dlsym")) {
        ((typeof(cblas_ddot) *)dlsym(RTLD_DEFAULT, "cblas_ddot"))(8, d[0], 1, d[1], 1);
    } else if (!strcmp(way, "killed")) {
        dots((void *)77);
        raise(SIGKILL);
    } else if (!strcmp(way, "waiting")) {
        dots((void *)5);
        puts("waiting");
        fflush(stdout);
        pause();
    } else if (!strcmp(way, "distinct")) {
        double *x = calloc(100000, sizeof *x);
        for (int n = 1; n <= 1000; n++)
            for (int step = 1; step <= 100; step++) cblas_ddot(n, x, step, x, 1);
    } else {
        each_kind();
        return 3;
    }
}

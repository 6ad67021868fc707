/* gemm.c, which does ACCIDENT at POINT: one of its hooks, or "load". */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "etalon.h"

#define SEGFAULT (printf("last words in %s\n", POINT), raise(SIGSEGV))
#define HANG for (;;) pause()
/* Leaves a child that holds the worker's channel open. */
#define FORK if (fork() == 0) HANG
#define CHATTER printf("%0999d\n", 0)
#define SPIN_A_THREAD pthread_create(&(pthread_t){0}, NULL, spin, NULL)

/* Writes the time to the file HEARTBEAT for as long as it is allowed to run. */
void *spin(void *unused) {
#ifdef HEARTBEAT
    FILE *file = fopen(HEARTBEAT, "a");
    for (struct timespec now;; usleep(50)) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        fprintf(file, "%d %lld\n", getpid(), now.tv_sec * 1000000000LL + now.tv_nsec);
        fflush(file);
    }
#endif
    return unused;
}

#define HOOK(point) if (strcmp(point, POINT) == 0) { ACCIDENT; }

__attribute__((constructor)) static EtalonStatus loaded(void) {
    HOOK("load");
    return ETALON_STATUS_OK;
}

#include "gemm.c"

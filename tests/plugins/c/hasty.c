/* The C plugin, as if each enqueue took 5 ms on a device: sync does not wait for that, but a read does. */
#include <string.h>
#include <unistd.h>

static int queued;

static void hook(const char *point) {
    if (strcmp(point, "run") == 0) queued++;
    if (strcmp(point, "read") == 0)
        for (; queued > 0; queued--) usleep(5000);
}

#define HOOK(point) hook(point)
#include "gemm.c"

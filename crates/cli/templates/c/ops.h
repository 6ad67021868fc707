/* What plugin.c asks of the ops. */
#ifndef OPS_H
#define OPS_H

#include "etalon.h"

/* A prepared step. Only calls of `run` are timed. `plan` comes from malloc, and is freed for you. */
typedef struct {
    void (*run)(const void *plan);
    void *plan;
} Call;

/* Sets `call`, or returns what `reply->fail` does. The step lasts only until it returns. */
EtalonStatus prepare_step(const EtalonStep *step, Call *call, const EtalonReply *reply);

#endif

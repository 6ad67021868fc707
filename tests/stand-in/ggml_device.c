/* A library that is linked to the real ggml, and makes its CPU pass for a GPU of ggml 0.x: one that lacks some ops,
 * takes only aligned and contiguous tensors outside a copy, and clamps in place. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

#include "ggml-backend.h"

enum { ALIGNMENT = 32 };

const char *ggml_version(void) { return "0.12.0"; }

enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device) { return GGML_BACKEND_DEVICE_TYPE_GPU; }

struct ggml_tensor *ggml_clamp(struct ggml_context *context, struct ggml_tensor *x, float min, float max) {
    return ggml_clamp_inplace(context, x, min, max);
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    switch (op->op) {
    case GGML_OP_CONV_2D:
    case GGML_OP_OUT_PROD:
    case GGML_OP_REPEAT_BACK:
    case GGML_OP_CONCAT:
    case GGML_OP_SIN:
        return false;
    default:
        break;
    }
    for (int i = 0; i < GGML_MAX_SRC && op->src[i]; i++) {
        const struct ggml_tensor *x = op->src[i];
        if (x->view_src && ggml_nelements(x) > ggml_nelements(x->view_src)) return false;
        if (op->op == GGML_OP_CPY) continue;
        if ((uintptr_t)x->data % ALIGNMENT || x->view_offs % ALIGNMENT) return false;
        if (!ggml_is_contiguous(x) && op->op != GGML_OP_CONV_2D_DW) return false;
    }
    __typeof__(ggml_backend_dev_supports_op) *real = dlsym(RTLD_NEXT, __func__);
    return real(device, op);
}

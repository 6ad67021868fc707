// Pooling, with a thread for each element that is made.

// As `Pooled` in etalon-ops numbers them.
enum { LARGEST, MEAN, MEAN_WITH_PADDING };
// What a launch makes: z; the place of each window's first largest; or dx, from dz and those places.
enum { OUTPUTS, WINNERS, GRADIENTS };

// One axis of the image. The steps are those of x, and of z.
typedef struct {
    Index inputs, outputs, kernel_size, pad, stride, input_step, output_step;
} Slide;

HELPER Index first_input(const Slide *s, Index output) { return most(output * s->stride - s->pad, 0); }
HELPER Index end_input(const Slide *s, Index output) {
    return least(output * s->stride - s->pad + s->kernel_size, s->inputs);
}
HELPER Index first_output(const Slide *s, Index input) {
    return (most(input + s->pad + 1 - s->kernel_size, 0) + s->stride - 1) / s->stride;
}
HELPER Index end_output(const Slide *s, Index input) { return least((input + s->pad) / s->stride + 1, s->outputs); }

HELPER Real taps(Index pooled, const Slide *down, const Slide *across, Index row, Index column) {
    if (pooled == MEAN_WITH_PADDING) return down->kernel_size * across->kernel_size;
    return (end_input(down, row) - first_input(down, row)) * (end_input(across, column) - first_input(across, column));
}

// `planes` are the items and the channels. If `inner` of them lie between neighbouring pixels, threads
// take those first. For the gradients, x is dx and z is dz.
KERNEL pool(GLOBAL ELEMENT(X_AS) *x, GLOBAL Index *winners, GLOBAL ELEMENT(Z_AS) *z, Places start,
            Axes planes, Index inner, Slide down, Slide across, Index pooled, Index making) {
    Index rows = making == GRADIENTS ? down.inputs : down.outputs;
    Index columns = making == GRADIENTS ? across.inputs : across.outputs;
    FOR_EACH(item, planes.count * rows * columns) {
        Index pixel = item / inner, line = pixel / columns, outer = line / rows;
        Index channel = item - pixel * inner, column = pixel - line * columns, row = line - outer * rows;
        Places at = locate(start, &planes, outer * inner + channel);
        Real total = 0;
        if (making == GRADIENTS) {
            NO_UNROLL for (Index i = first_output(&down, row); i < end_output(&down, row); i++) {
                NO_UNROLL for (Index j = first_output(&across, column); j < end_output(&across, column); j++) {
                    Real dz = FROM_ELEMENT(Z_AS)(z[at.z + i * down.output_step + j * across.output_step]);
                    Index window = ((outer * down.outputs + i) * across.outputs + j) * inner + channel;
                    if (pooled != LARGEST) {
                        total += dz / taps(pooled, &down, &across, i, j);
                    } else if (winners[window] == row * columns + column) {
                        total += dz;
                    }
                }
            }
            x[at.x + row * down.input_step + column * across.input_step] = TO_ELEMENT(X_AS)(total);
            continue;
        }
        Index winner = -1;
        NO_UNROLL for (Index i = first_input(&down, row); i < end_input(&down, row); i++) {
            NO_UNROLL for (Index j = first_input(&across, column); j < end_input(&across, column); j++) {
                Real value = FROM_ELEMENT(X_AS)(x[at.x + i * down.input_step + j * across.input_step]);
                if (pooled != LARGEST) {
                    total += value;
                } else if (winner < 0 || value > total || (value != value && total == total)) {
                    total = value, winner = i * across.inputs + j;
                }
            }
        }
        if (making == WINNERS) {
            winners[item] = winner;
        } else {
            Real result = pooled == LARGEST ? total : total / taps(pooled, &down, &across, row, column);
            z[at.z + row * down.output_step + column * across.output_step] = TO_ELEMENT(Z_AS)(result);
        }
    }
}

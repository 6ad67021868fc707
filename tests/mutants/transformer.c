/* Attention by an online softmax, and rms_norm, rope and swiglu. */
#include "kernel.h"

#define BLOCK 64
#define LONGEST_HEAD 2048

static float *at(const Tensor *one, long item, long head, long token, long element) {
    return one->data + item * one->strides[0] + head * one->strides[1] + token * one->strides[2] + element * one->strides[3];
}

static int has_short_heads(const Step *step) { return step->tensors[0].shape[3] <= LONGEST_HEAD; }

static void attention(const Step *step) {
    const Tensor *q = tensor(step, "q"), *k = tensor(step, "k"), *v = tensor(step, "v"), *z = tensor(step, "z");
    const long queries = q->shape[2], keys = k->shape[2], n = q->shape[3], group = q->shape[1] / k->shape[1];
    const long window = attribute(step, "window") ? attribute(step, "window")->ints[0] : 0;
    float scale = attribute(step, "scale") && !MISTAKE(attention, given_scale_ignored) ? attribute(step, "scale")->real : 1 / sqrtf(n);
    if (MISTAKE(attention, no_scale)) scale = 1;
    FOR(item, q->shape[0]) FOR(head, q->shape[1]) FOR(query, queries) {
        const long shared = MISTAKE(attention, kv_head_by_remainder) ? head % k->shape[1] : head / group;
        const long own = MISTAKE(attention, mask_from_the_top_left) ? query : query + keys - queries;
        long end = attribute(step, "causal")->ints[0] ? own + 1 : keys, start = window && end > window ? end - window : 0;
        if (MISTAKE(attention, window_one_too_wide) && start > 0) start--;
        if (MISTAKE(attention, mask_shows_the_next_key)) end = MIN(end + 1, keys);
        if (MISTAKE(attention, mask_hides_the_own_key) && end > start + 1) end--;
        if (MISTAKE(attention, last_block_of_keys_dropped) && keys >= 1024) end = MIN(end, (keys - 1) / BLOCK * BLOCK);
        float most = MISTAKE(attention, maximum_starts_at_0) ? 0 : -INFINITY, total = 0, sums[LONGEST_HEAD] = {0};
        for (long first = start; first < end; first += BLOCK) {
            float scores[BLOCK], next = most;
            const long count = MIN(BLOCK, end - first);
            FOR(key, count) {
                float score = 0;
                FOR(i, n) score += *at(q, item, head, query, i) * *at(k, item, shared, first + key, i);
                next = fmaxf(next, scores[key] = score * scale);
            }
            if (MISTAKE(attention, no_maximum)) next = most = 0;
            const float rescaling = expf(most - next);
            total *= MISTAKE(attention, total_not_rescaled) ? 1 : rescaling;
            FOR(i, n) sums[i] *= MISTAKE(attention, sums_not_rescaled) ? 1 : rescaling;
            most = next;
            FOR(key, count) {
                const float weight = expf(scores[key] - most);
                total += weight;
                FOR(i, n) sums[i] += (MISTAKE(attention, weights_in_half_precision) ? coarse(weight) : weight) * *at(v, item, shared, first + key, i);
            }
        }
        FOR(i, n) *at(z, item, head, query, i) = VARIANT(attention, times_the_reciprocal) ? sums[i] * (1 / total) : sums[i] / total;
    }
}

static void rms_norm(const Step *step) {
    const Tensor *all = tensor(step, "x");
    const long n = all->shape[all->rank - 1];
    const float epsilon = MISTAKE(rms_norm, fixed_epsilon) ? 1e-6f : attribute(step, "epsilon")->real;
    FOR(row, n ? all->count / n : 0) {
        const float *x = all->data + row * n;
        double squares = 0;
        FOR(i, MISTAKE(rms_norm, sum_skips_the_remainder) && n > 16 ? n - n % 8 : n) squares += (double)x[i] * x[i];
        const double mean = squares / (MISTAKE(rms_norm, mean_over_one_less) && n > 1 ? n - 1 : n);
        float scale = 1 / (MISTAKE(rms_norm, epsilon_outside_the_root) ? sqrt(mean) + epsilon : sqrt(mean + epsilon));
        if (MISTAKE(rms_norm, approximate_root)) scale = approximate(scale);
        FOR(i, n) data(step, "z")[row * n + i] = x[i] * scale * data(step, "w")[i];
    }
}

static int has_plain_tables(const Step *step) {
    return is_contiguous(tensor(step, "positions")) && is_contiguous(tensor(step, "frequencies"));
}

static void rope(const Step *step) {
    const Tensor *x = tensor(step, "x"), *z = tensor(step, "z");
    const long pairs = x->shape[3] / 2, is_half = says(step, "pairing", "half") || MISTAKE(rope, pairing_ignored);
    const int64_t *positions = (const int64_t *)data(step, "positions");
    FOR(item, x->shape[0]) FOR(head, x->shape[1]) FOR(token, x->shape[2]) FOR(pair, pairs) {
        const float position = MISTAKE(rope, positions_taken_as_consecutive) ? positions[0] + token : positions[token];
        const float angle = (MISTAKE(rope, position_in_half_precision) ? coarse(position) : position) * data(step, "frequencies")[pair];
        const float sine = MISTAKE(rope, turned_backwards) ? -sinf(angle) : sinf(angle), cosine = cosf(angle);
        const long first = is_half ? pair : 2 * pair, second = is_half ? pair + pairs : 2 * pair + 1;
        const float a = *at(x, item, head, token, first), b = *at(x, item, head, token, second);
        *at(z, item, head, token, first) = a * cosine - b * sine;
        *at(z, item, head, token, second) = b * cosine + a * sine;
    }
}

static void swiglu(const Step *step) {
    const float *gate = data(step, MISTAKE(swiglu, operands_swapped) ? "up" : "gate");
    const float *up = data(step, MISTAKE(swiglu, operands_swapped) ? "gate" : "up");
    FOR(i, tensor(step, "z")->count) {
        const float power = MISTAKE(swiglu, polynomial_of_degree_3) ? polynomial_exp(-gate[i], 3) : expf(-gate[i]);
        data(step, "z")[i] = gate[i] / (1 + power) * up[i];
    }
}

const Kernel transformer[] = {{"attention", has_short_heads, attention}, {"rms_norm", all_contiguous, rms_norm},
                              {"rope", has_plain_tables, rope},          {"swiglu", all_contiguous, swiglu},
                              {0}};

"""Users' ops, one to a class. `sound` computes in f32 by another formula or order, and `wrong` has a subtle fault."""

import numpy as np

F = np.float32
ROWS, COLS = 8, 256


def one(rng, rows=ROWS, cols=COLS):
    return rng.standard_normal((rows, cols))


def two(rng, rows=ROWS, cols=COLS):
    return rng.standard_normal((rows, cols)), rng.standard_normal((rows, cols))


def with_gain(rng, rows=ROWS, cols=COLS):
    return rng.standard_normal((rows, cols)), rng.standard_normal(cols)


def with_labels(rng, rows=ROWS, cols=COLS):
    return 3 * rng.standard_normal((rows, cols)), rng.integers(cols, size=rows)


def qkv(rng, tokens=24, width=16):
    return tuple(rng.standard_normal((3, tokens, width)))


def total(x):
    """A sum of each row, strictly from left to right."""
    return np.cumsum(x, -1)[..., -1:]


def product(a, b):
    return total(a[:, None, :] * b.T[None])[..., 0]


def sigmoid(x):
    e = np.exp(-np.abs(x))
    return np.where(x > 0, 1, e) / (1 + e)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def online(x, block=4):
    """Each row's maximum, and its sum of exponentials, in one pass."""
    most, sums = np.full_like(x[:, :1], -np.inf), np.zeros_like(x[:, :1])
    for start in range(0, x.shape[1], block):
        part = x[:, start : start + block]
        new = np.maximum(most, part.max(-1, keepdims=True))
        most, sums = new, sums * np.exp(most - new) + total(np.exp(part - new))
    return most, sums


def online_logsumexp(x):
    most, sums = online(x)
    return most + np.log(sums)


def welford(x):
    mean, squares = np.zeros_like(x[:, 0]), np.zeros_like(x[:, 0])
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return mean[:, None], squares[:, None] / x.shape[1]


def flash(scores, v):
    most, sums = online(scores)
    return product(np.exp(scores - most), v) / sums


def by_half(x):
    return x.astype(np.float16).astype(F)


class swish_gate:
    inputs = two

    def reference(gate, up):
        return gate / (1 + np.exp(-gate)) * up

    def sound(gate, up):
        return sigmoid(gate) * (gate * up)

    def wrong(gate, up):
        return by_half(sigmoid(gate)) * gate * up


class bias_gelu:
    inputs = with_gain

    def reference(x, bias):
        t = x + bias
        return 0.5 * t * (1 + np.tanh(np.sqrt(2 / np.pi) * (t + 0.044715 * t**3)))

    def sound(x, bias):
        t = x + bias
        half = t / 2
        return half + half * np.tanh(t * (F(0.7978845608) + F(0.0356774081) * t * t))

    def wrong(x, bias):
        t = x + bias
        return t * sigmoid(t * (F(1.5957691216) + F(0.0713) * t * t))


class mish:
    inputs = one

    def reference(x):
        return x * np.tanh(np.logaddexp(x, 0))

    def sound(x):
        e = np.exp(np.minimum(x, 20))
        return x * (e * (e + 2) / (e * (e + 2) + 2))

    def wrong(x):
        # It overflows, but only on inputs far larger than those that are drawn.
        e = np.exp(x)
        return x * (e * (e + 2) / (e * (e + 2) + 2))


class squared_relu:
    def inputs(rng, size=1000):
        return rng.random(size)

    def reference(x):
        return np.maximum(x, 0) ** 2

    def sound(x):
        return x * (x + np.abs(x)) / 2

    def wrong(x):
        # Right for all that `inputs` draws.
        return x * x


class hard_swish:
    inputs = one

    def reference(x):
        return x * np.clip(x + 3, 0, 6) / 6

    def sound(x):
        return x * np.clip(x * F(1 / 6) + F(0.5), 0, 1)

    def wrong(x):
        return x * np.clip(x * F(0.1667) + F(0.5), 0, 1)


class soft_cap:
    inputs = one

    def reference(x, cap=30.0):
        return cap * np.tanh(x / cap)

    def sound(x, cap):
        return np.tanh(x * F(1 / cap)) * F(cap)

    def wrong(x, cap):
        return x - x**3 / F(3 * cap * cap)


class rotary:
    def inputs(rng, rows=ROWS, pairs=64):
        return rng.standard_normal((rows, pairs, 2)), rng.uniform(0, 6, (rows, pairs))

    def reference(x, angle):
        cos, sin, a, b = np.cos(angle), np.sin(angle), x[..., 0], x[..., 1]
        return np.stack([a * cos - b * sin, a * sin + b * cos], -1)

    def sound(x, angle):
        return (x.view(np.complex64) * np.exp(1j * angle)[..., None]).view(F)

    def wrong(x, angle):
        return rotary.sound(x, angle % F(6.283))


class root_mean_norm:
    inputs = with_gain

    def reference(x, gain, eps=1e-6):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gain

    def sound(x, gain, eps):
        return x * gain * (1 / np.sqrt(total(x * x) / x.shape[1] + eps))

    def wrong(x, gain, eps):
        return x * gain / (np.sqrt(total(x * x) / x.shape[1]) + eps)


class residual_norm:
    inputs = two

    def reference(x, skip):
        t = x + skip
        return (t - t.mean(-1, keepdims=True)) / np.sqrt(t.var(-1, keepdims=True) + 1e-5), t

    def sound(x, skip):
        mean, variance = welford(x + skip)
        return (x + skip - mean) / np.sqrt(variance + 1e-5), x + skip

    def wrong(x, skip):
        t = x + skip
        variance = t.var(-1, keepdims=True, ddof=1)
        return (t - t.mean(-1, keepdims=True)) / np.sqrt(variance + 1e-5), t


class grouped_norm:
    def inputs(rng, shape=(2, 4, 96)):
        return 2 + rng.standard_normal(shape)

    def reference(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def sound(x):
        centred = x - total(x) / x.shape[-1]
        return centred / np.sqrt(total(centred * centred) / x.shape[-1] + 1e-5)

    def wrong(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)


class unit_rows:
    inputs = one

    def reference(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def sound(x):
        return x * total(x * x) ** F(-0.5)

    def wrong(x):
        return x / np.sqrt(total(x[:, :-1] ** 2))


class moments:
    def inputs(rng, rows=ROWS, cols=COLS):
        return 300 + rng.standard_normal((rows, cols))

    def reference(x):
        return x.mean(-1), x.var(-1)

    def sound(x):
        return welford(x)

    def wrong(x):
        return x.mean(-1), (x * x).mean(-1) - x.mean(-1) ** 2


class tempered_softmax:
    inputs = one

    def reference(x, temperature=0.7):
        return softmax(x / temperature)

    def sound(x, temperature):
        most, sums = online(x / temperature)
        return np.exp(x / temperature - most) / sums

    def wrong(x, temperature):
        # Only the smallest outputs are off, by less than any usual absolute tolerance.
        return np.maximum(softmax(x / temperature), F(1e-12))


class log_probabilities:
    inputs = one

    def reference(x):
        return log_softmax(x)

    def sound(x):
        return x - online_logsumexp(x)

    def wrong(x):
        return np.log(softmax(x) + F(1e-9))


class log_sum_exp:
    inputs = one

    def reference(x):
        return x.max(-1) + np.log(np.exp(x - x.max(-1, keepdims=True)).sum(-1))

    def sound(x):
        return online_logsumexp(x)

    def wrong(x):
        return np.log(np.exp(x).sum(-1))


class long_sum:
    def inputs(rng, rows=3, cols=16384):
        return rng.random((rows, cols))

    def reference(x):
        return x.sum(-1)

    def sound(x):
        return total(x)

    def wrong(x):
        return total(x[:, 1:])


class prefix_sum:
    inputs = one

    def reference(x):
        return np.cumsum(x, -1)

    def sound(x):
        z, step = x.copy(), 1
        while step < x.shape[1]:
            z[:, step:], step = z[:, step:] + z[:, :-step], 2 * step
        return z

    def wrong(x):
        return np.cumsum(by_half(x), -1)


class running_max:
    inputs = one

    def reference(x):
        return np.maximum.accumulate(x, -1)

    def sound(x):
        return -np.minimum.accumulate(-x, -1)

    def wrong(x):
        return np.maximum.accumulate(np.maximum(x, -10), -1)


class linear_recurrence:
    def inputs(rng, rows=ROWS, steps=32):
        return rng.uniform(0.1, 1, (rows, steps)), rng.standard_normal((rows, steps))

    def reference(decay, x):
        z = x.copy()
        for step in range(1, x.shape[1]):
            z[:, step] += decay[:, step] * z[:, step - 1]
        return z

    def sound(decay, x, reach=np.inf):
        a, z, step = decay.copy(), x.copy(), 1
        while step < min(x.shape[1], reach):
            z[:, step:] += a[:, step:] * z[:, :-step]
            a[:, step:], step = a[:, step:] * a[:, :-step], 2 * step
        return z

    def wrong(decay, x):
        return linear_recurrence.sound(decay, x, reach=16)


class label_loss:
    inputs = with_labels

    def reference(logits, labels):
        return -log_softmax(logits)[np.arange(len(labels)), labels].mean()

    def sound(logits, labels):
        losses = online_logsumexp(logits)[:, 0] - logits[np.arange(len(labels)), labels]
        return total(losses) / len(labels)

    def wrong(logits, labels):
        return -np.log(softmax(logits)[np.arange(len(labels)), labels] + F(1e-12)).mean()


class squared_error:
    inputs = two

    def reference(x, y):
        return ((x - y) ** 2).mean()

    def sound(x, y):
        return total(np.square(x - y).ravel()) / x.size

    def wrong(x, y):
        return np.square(x - y).sum() / (x.size - 1)


class huber_loss:
    inputs = two

    def reference(x, y, delta=1.0):
        gap = np.abs(x - y)
        return np.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2)).mean(-1)

    def sound(x, y, delta):
        inner = np.minimum(np.abs(x - y), delta)
        return total(inner * (np.abs(x - y) - inner / 2)) / x.shape[1]

    def wrong(x, y, delta):
        return huber_loss.sound(x, y, delta * 1.001)


class divergence:
    def inputs(rng, rows=ROWS, cols=COLS):
        return softmax(one(rng, rows, cols)), softmax(one(rng, rows, cols))

    def reference(p, q):
        return (p * (np.log(p) - np.log(q))).sum(-1)

    def sound(p, q):
        return total(p * np.log(p / q))

    def wrong(p, q):
        return total(p * np.log(p / (q + F(1e-7))))


class cosine_loss:
    inputs = two

    def reference(x, y):
        return 1 - (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))

    def sound(x, y):
        return 1 - total(unit_rows.sound(x) * unit_rows.sound(y))

    def wrong(x, y):
        return 1 - total(x * y) / (np.sqrt(total(x * x) * total(y * y)) + F(1e-3))


class scaled_attention:
    inputs = qkv

    def reference(q, k, v):
        return softmax(q @ k.T / np.sqrt(q.shape[1])) @ v

    def sound(q, k, v):
        return flash(product(q * F(q.shape[1] ** -0.5), k.T), v)

    def wrong(q, k, v):
        return by_half(softmax(q @ k.T * F(q.shape[1] ** -0.5))) @ v


class causal_attention:
    inputs = qkv

    def reference(q, k, v):
        return softmax(np.where(np.tri(len(q), dtype=bool), q @ k.T, -np.inf)) @ v

    def sound(q, k, v):
        return flash(np.where(np.tri(len(q), dtype=bool), product(q, k.T), -np.inf), v)

    def wrong(q, k, v):
        return softmax(q @ k.T - 1000 * (1 - np.tri(len(q), dtype=F))) @ v


class linear_relu:
    def inputs(rng, rows=ROWS, depth=512, cols=12):
        return one(rng, rows, depth), one(rng, depth, cols), rng.standard_normal(cols)

    def reference(x, w, bias):
        return np.maximum(x @ w + bias, 0)

    def sound(x, w, bias):
        return np.maximum(product(x, w) + bias, 0)

    def wrong(x, w, bias):
        return np.maximum(by_half(x) @ by_half(w) + bias, 0)


class embedding_bag:
    def inputs(rng, words=50, width=16, length=20):
        return one(rng, words, width), rng.integers(words, size=(ROWS, length))

    def reference(table, ids):
        return table[ids].mean(1)

    def sound(table, ids):
        counts = (ids[..., None] == np.arange(len(table))).sum(1).astype(F)
        return counts @ table / ids.shape[1]

    def wrong(table, ids):
        return table[np.minimum(ids, len(table) - 2)].mean(1)


class sort_rows:
    inputs = one

    def reference(x):
        return np.sort(x), np.argsort(x, kind="stable")

    def sound(x):
        order = np.argsort(-x)[:, ::-1].copy()
        return np.take_along_axis(x, order, -1), order

    def wrong(x):
        order = np.argsort(by_half(x), kind="stable")
        return np.take_along_axis(x, order, -1), order


class quantise_rows:
    inputs = one

    def reference(x):
        return np.rint(x / np.abs(x).max(-1, keepdims=True) * 127).astype(np.int8)

    def sound(x):
        return np.rint(x * (127 / np.abs(x).max(-1, keepdims=True))).astype(np.int8)

    def wrong(x):
        return np.floor(x * (127 / np.abs(x).max(-1, keepdims=True)) + F(0.49)).astype(np.int8)

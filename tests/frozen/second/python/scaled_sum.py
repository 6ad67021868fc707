"""An op of a user's own."""


def inputs(rng, rows=8, cols=40):
    return rng.standard_normal((rows, cols)), rng.standard_normal((rows, cols))


def reference(first, second):
    return 2 * second + first

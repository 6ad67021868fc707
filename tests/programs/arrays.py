"""Makes known calls through NumPy, and prints what they give."""

import numpy as np

rng = np.random.default_rng(0)
a, b = rng.random((30, 20)), rng.random((20, 40))
for _ in range(4):
    c = a @ b
gram = a.T @ a
y = b.astype(np.float32) @ np.ones(40, np.float32)
print(c.sum(), y.sum(), np.linalg.solve(gram, b).sum())

"""Fits two of scikit-learn's models, which call both SciPy's library and NumPy's."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

x = np.random.default_rng(0).random((600, 12))
means = KMeans(5, init=x[:5], n_init=1, max_iter=3, tol=0).fit(x)
ridge = Ridge(solver="cholesky", fit_intercept=False).fit(x, x[:, 0])
print(means.labels_.sum(), ridge.coef_.sum())

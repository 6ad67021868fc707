"""Uses an installed wheel, from a folder outside the checkout. It takes the guide's path."""

import sys
import time
from pathlib import Path

import etalon
import numpy as np

QUICK = {"threads": 1, "n_trials": 20, "no_roofline": True}


def relu(x):
    return np.maximum(x, 0)


def slow(x):
    time.sleep(1e-4)
    return relu(x)


def refusal(call):
    try:
        call()
    except etalon.EtalonError as error:
        return str(error)
    raise AssertionError("it was not refused")


results = etalon.run("cpu", relu, "numpy", select="relu", axis={"shape": [(2, 3), 9]}, **QUICK)
assert [own.backend for own in results] == ["cpu", "relu", "numpy"] * 2, results
assert results[0].case == "relu/dtype=f32/shape=2x3" and results.exit_code == 0
assert all(own.status == "ok" and own.median_ns > 0 for own in results)
assert list(results.to_pandas()["status"]) == ["ok"] * 6
assert etalon.load(results.folder).results == results.results
assert "geometric mean" in repr(results)

wrong = etalon.check({"relu": lambda x: -x}, "cpu:label=<b>", select="relu/shape=9")
assert (wrong.exit_code, wrong[0].status, wrong[0].median_ns) == (3, "wrong", None)
assert "<td>&lt;b&gt;</td>" in wrong._repr_html_()

gate = etalon.ab(relu, {"relu": slow}, select="relu/shape=9", threads=1)
assert (gate.exit_code, gate[1].verdict) == (1, "slower"), gate


def inputs(rng, n=50):
    return rng.standard_normal(n)


def cube(x):
    return x**3


own = etalon.check({"cube": lambda x: x * x * x}, {"cube": lambda x: x * x}, op=(inputs, cube))
assert [result.status for result in own] == ["ok", "wrong"], own

assert "did you mean" in refusal(lambda: etalon.run(relu, select="rellu"))
assert "name each function" in refusal(lambda: etalon.run(lambda x: x))

guide = Path(sys.argv[1]).read_text().split("```python\n")
exec(next(block for block in guide if block.startswith("import etalon")).split("```")[0])  # noqa: S102

"""Reads the exports of two of `Sandbox::mixed_run` with the programs that they are for."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pandas

compare = ["/usr/share/benchmark/compare.py", "--no-color", "-d", "diff.json", "benchmarks", "old.json", "new.json"]
subprocess.run([sys.executable, *compare], check=True, stdout=subprocess.DEVNULL)
compared = [one for one in json.loads(Path("diff.json").read_text()) if one["run_type"] == "iteration"]
assert len(compared) == 8, [one["name"] for one in compared]
assert all(len(one["measurements"]) == 10 and "time_pvalue" in one["utest"] for one in compared)

table = pandas.read_csv("old.csv")
for column in ["threads", "trials", "median_ns", "gflops", "speedup", "share_of_limit", "param_m"]:
    assert pandas.api.types.is_numeric_dtype(table[column]) and table[column].notna().any(), column
assert len(table) == 10 and (table.median_ns.notna() == (table.status == "ok")).all()
assert table.backend[1].startswith("'=1+1"), table.backend[1]

run_schema, result_schema = (
    jsonschema.Draft202012Validator(json.loads(Path(sys.argv[1], f"{name}.schema.json").read_text()))
    for name in ["run", "result"]
)
for folder in [Path("old"), Path("model")]:
    run_schema.validate(json.loads((folder / "run.json").read_text()))
    for result in map(json.loads, (folder / "results.jsonl").read_text().splitlines()):
        result_schema.validate(result)
        assert not result_schema.is_valid({**result, "status": "fine"})

use super::assert_counts;
use crate::harness::{Sandbox, assert_has, faulty, root};

#[test]
fn counts_are_honoured_repeated_rows_add_up_and_each_backend_has_a_total() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/cases.csv",
        "op,count,size,n\ngemm,5,8,\ngemm,,16,\ngemm,\"1,024\",8,\nasum,970,,50\n",
    );
    assert_counts(&sandbox, &[("gemm/size=8", 1029), ("gemm/size=16", 1), ("asum/n=50", 970)]);
    let ran = sandbox
        .run(&format!("--cases cases.csv -b cpu -b {} --threads 1 --out run", faulty("")))
        .exits(0);
    for (total, coverage) in ran.json()["workload"].as_array().unwrap().iter().zip([1.0, 0.515]) {
        let own = ran.results().into_iter().filter(|own| own["backend"] == total["backend"]);
        let sum: f64 = own
            .filter_map(|own| Some(own["count"].as_f64()? * own["time_ns"]["median"].as_f64()?))
            .sum();
        assert!((total["total_ns"].as_f64().unwrap() / sum - 1.0).abs() < 1e-9, "{total}");
        assert_eq!(
            (total["coverage"].as_f64(), total["threads"].as_u64()),
            (Some(coverage), Some(1))
        );
    }
    for report in ["summary", "html", "markdown"] {
        assert_has(
            &sandbox.export("run", report).stdout,
            "The workload makes 2000 calls of 3 cases",
        );
    }
    assert_has(&sandbox.export("run", "csv").stdout, ",1029,");

    sandbox.write(
        "work/suite.toml",
        "[[case]]\nid = 'gemm/size=8'\ncount = 7\n[[case]]\nid = 'gemm/size=8'\n",
    );
    assert_eq!(
        Vec::from_iter(
            sandbox.etalon("list --cases suite.toml --format json").counts().into_values()
        ),
        [8]
    );
    for count in ["-1", "2.5", "many", "1e30"] {
        sandbox.write("work/cases.csv", format!("op,count,size\ngemm,{count},8\n"));
        sandbox.etalon("list --cases cases.csv").exits(2).says("row 2").says("count");
    }
}

#[test]
fn a_gate_has_a_verdict_on_the_weighted_total() {
    let sandbox = Sandbox::new();
    sandbox.write("work/cases.csv", "op,count,size\ngemm,10,2\ngemm,30,3\n");
    let words = format!(
        "ab '{}' '{}' --cases cases.csv --threshold 900% --threads 1",
        faulty(""),
        faulty("fault=slow")
    );
    let gate = sandbox.etalon(&format!("{words} --format json")).exits(1).json()["gate"].clone();
    assert_eq!(gate["workload"][0]["verdict"], "slower", "{gate}");
    let ratio = gate["workload"][0]["new_ns"].as_f64().unwrap()
        / 40.0
        / gate["cases"][0]["new_ns"].as_f64().unwrap();
    assert!((0.2..5.0).contains(&ratio), "{gate}");
}

#[test]
fn exported_cases_have_counts_and_the_names_of_nodes() {
    let (sandbox, model) = (Sandbox::new(), root().join("tests/models/example.onnx"));
    let ran = sandbox
        .model(&format!("{} --dim batch=1 -b cpu --export-cases cases.csv", model.display()))
        .exits(0);
    let listed = sandbox.etalon("list --cases cases.csv --format json").exits(0);
    assert_eq!(ran.results()[0]["model"]["steps"], listed.counts().values().sum::<u64>());
    assert!(listed.json()["cases"].as_array().unwrap().iter().all(|own| own["name"].is_string()));
}

//! `--api-log`, on plugins that have the table for it and plugins that do not.

use std::fs;

use serde_json::Value;

use crate::harness::{Sandbox, assert_has, text};

/// A result's log, from a run whose folder is `run`.
#[derive(Debug)]
pub struct ApiLog {
    pub header: String,
    /// The columns of each line. A remark has one.
    pub lines: Vec<Vec<String>>,
    pub totals: Vec<Vec<String>>,
}

impl ApiLog {
    pub fn of(sandbox: &Sandbox, result: &Value) -> ApiLog {
        let whole =
            fs::read_to_string(sandbox.path("work/run").join(text(&result["api_log"]))).unwrap();
        let parts: Vec<&str> = whole.split("\n\n").collect();
        let table = |part: &str| {
            part.lines().skip(1).map(|line| line.split('\t').map(str::to_owned).collect()).collect()
        };
        assert_eq!(parts.len(), 3, "{whole}");
        ApiLog { header: parts[0].to_owned(), lines: table(parts[1]), totals: table(parts[2]) }
    }

    pub fn calls_of(&self, function: &str) -> Vec<&Vec<String>> {
        self.lines.iter().filter(|line| line.get(3).is_some_and(|name| name == function)).collect()
    }

    pub fn arguments_of(&self, function: &str) -> Vec<String> {
        self.calls_of(function).iter().map(|line| line[4].clone()).collect()
    }

    /// The function and the status of the last line.
    pub fn last(&self) -> [&str; 2] {
        let line = self.lines.last().unwrap();
        [&line[3], &line[5]]
    }
}

pub fn traced_plugin(sandbox: &Sandbox) -> String {
    sandbox.compile("traced.c", "traced.so", &["-pthread", "-DCACHE=\"500000\""])
}

#[test]
fn each_result_links_a_log_with_a_header_lines_and_totals() {
    let sandbox = Sandbox::new();
    let plugin = traced_plugin(&sandbox);
    let ran = sandbox
        .run(&format!(
            "-b {plugin} -b cpu:label=../x -r gemm/size=5,gemm/size=6 --api-log --out run"
        ))
        .exits(0);
    let logs: Vec<_> = ran.results().iter().map(|result| ApiLog::of(&sandbox, result)).collect();
    assert_eq!(
        logs.iter().map(|log| log.calls_of("etalon.open").len()).collect::<Vec<_>>(),
        [1, 1, 0, 0]
    );
    assert_eq!(logs[3].last(), ["etalon.close", "OK"]);

    let log = &logs[2];
    assert_has(&log.header, "# case: gemm/dtype=f32/m=6/n=6/k=6\n");
    assert_has(&log.header, "# driver: version\\n7\n");
    assert_has(&log.header, "# device 0: pretended (gpu, 1000 bytes)");
    let (launches, enqueue) = (log.calls_of("launch"), log.calls_of("etalon.enqueue")[0]);
    assert_eq!(launches[0][2..6], ["0", "launch", "a\\tb\\nc\\u{1b}[2J", "fine"]);
    assert!(launches[0][0] >= enqueue[0] && launches[0][1] != enqueue[1], "{log:?}");

    let durations: Vec<f64> = launches.iter().map(|line| line[6].parse().unwrap()).collect();
    let (count, sum) = (durations.len() as f64, durations.iter().sum::<f64>());
    let variance =
        durations.iter().map(|one| (one - sum / count).powi(2)).sum::<f64>() / (count - 1.0);
    let expected =
        [count, sum / count, variance.sqrt(), sum, durations.iter().copied().fold(0.0, f64::max)];
    let total = log.totals.iter().find(|row| row[0] == "launch").unwrap();
    for (found, expected) in total[1..].iter().zip(expected) {
        assert!(
            (found.parse::<f64>().unwrap() - expected).abs() <= 0.51,
            "{total:?} {durations:?}"
        );
    }
}

#[test]
fn timed_calls_are_never_traced_and_without_the_flag_none_is() {
    let sandbox = Sandbox::new();
    let plugin = traced_plugin(&sandbox);
    let counts = |flags: &str, folder: &str| {
        let ran = sandbox
            .etalon(&format!(
                "run -b {plugin} -r gemm/size=64 --format json --out {folder} {flags}"
            ))
            .exits(0);
        let printed = fs::read_to_string(
            sandbox.path("work").join(folder).join(text(&ran.results()[0]["log"])),
        )
        .unwrap();
        let count = |word| printed.lines().filter(|line| line.starts_with(word)).count();
        (count("traced"), count("untraced"), ran.results()[0]["api_log"].is_string())
    };
    let (few, many) = (counts("--api-log -n 1", "few"), counts("--api-log -n 200", "many"));
    assert!(few.0 > 0 && few.0 == many.0 && many.1 >= 200, "{few:?} {many:?}");
    assert!(matches!(counts("-n 1", "none"), (0, 1.., false)));
}

#[test]
fn a_log_ends_at_the_call_that_crashed_or_hung_and_the_next_starts_afresh() {
    let sandbox = Sandbox::new();
    let specs = [
        ("crash.so", "run", "SEGFAULT"),
        ("hang.so", "prepare", "HANG"),
        ("early.so", "open", "SEGFAULT"),
    ]
    .map(|(name, point, accident)| format!("-b {}", sandbox.accident(name, point, accident)));
    let ran = sandbox
        .run(&format!(
            "{} -r gemm/size=5,gemm/size=6 --timeout 1 --api-log --out run",
            specs.join(" ")
        ))
        .exits(4);
    let functions = ["etalon.enqueue", "etalon.prepare", "etalon.open"];
    assert_eq!(ran.column("status"), ["crashed", "timeout", "crashed"].repeat(2));
    for (result, function) in ran.results().iter().zip(functions.iter().cycle()) {
        let log = ApiLog::of(&sandbox, result);
        assert_eq!(log.last(), [function, "did not return"]);
        assert_eq!(log.calls_of("etalon.open").len(), 1);
        assert_has(&log.header, &format!("# result: {}: ", text(&result["status"])));
    }
}

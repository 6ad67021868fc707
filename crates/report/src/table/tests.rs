use console::measure_text_width;
use etalon_results::{Rate, State, Status, Store, Summary};

use super::*;

fn ok(case: &str, backend: &str, median: f64, speedup: f64) -> Record {
    Record {
        case: case.into(),
        backend: backend.into(),
        status: Status::Ok,
        time_ns: Some(Summary { median, ..Summary::default() }),
        spread: Some(0.012),
        gflops: Some(1e6 / median),
        rate: Some(Rate::Gflops),
        speedup: Some(speedup),
        ..Record::default()
    }
}

fn rendered(labels: &[&str], records: &[Record]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::create(folder.path()).unwrap();
    let backends = labels
        .iter()
        .map(|label| BackendInfo { label: label.to_string(), ..BackendInfo::default() });
    store
        .write_run(&Run { backends: backends.collect(), state: State::Complete, ..Run::default() })
        .unwrap();
    store.append(records).unwrap();
    let mut out = Vec::new();
    write_table(folder.path(), Look { width: 100, colour: false }, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_wrong_result_has_no_time_and_no_part_in_the_mean() {
    let wrong = Record {
        case: "third".into(),
        backend: "b".into(),
        status: Status::Wrong,
        reason: Some("C[0,0] is NaN".into()),
        output: Some("\u{1b}[2Jbye".into()),
        command: "etalon run -b b".into(),
        ..Record::default()
    };
    let records = [
        ok("first", "a", 8e3, 1.0),
        ok("first", "b", 4e3, 2.0),
        ok("second", "a", 8e4, 1.0),
        Record { noisy: true, ..ok("second", "b", 1e4, 8.0) },
        ok("third", "a", 1e6, 1.0),
        wrong,
    ];
    let expected = r"
case            a                                      b
-------------------------------------------------------------------------------------------------
first           8.00 µs ±1.2%  125 GFLOP/s  1.00x ok   4.00 µs ±1.2%  250 GFLOP/s  2.00x ok
second          80.0 µs ±1.2%  12.5 GFLOP/s  1.00x ok  10.0 µs ±1.2%  100 GFLOP/s  8.00x ok noisy
third           1.00 ms ±1.2%  1.00 GFLOP/s  1.00x ok  WRONG
geometric mean  1.00x  on 3 cases                      4.00x  on 2 cases

WRONG  b  third
       C[0,0] is NaN
       | \u{1b}[2Jbye
       etalon run -b b

note: a noisy median is uncertain by over 5%; quieten the machine, or raise --max-time or -n

5 ok, 1 wrong
";
    let found = rendered(&["a", "b"], &records);
    assert!(found.ends_with(expected), "{found}");
}

#[test]
fn any_number_of_backends_fits_the_width_and_six_share_one_table() {
    let long_id = "gemm/dtype=f32/order=col/m=5124/n=700/k=2048/trans_a=t/alpha=0.5";
    for count in 1..12 {
        let labels: Vec<String> =
            (0..count).map(|i| format!("cblas:lib=/some/long/folder/名前-{i}.so")).collect();
        let records: Vec<_> = labels.iter().map(|label| ok(long_id, label, 12e3, 1.0)).collect();
        let found = rendered(&labels.iter().map(String::as_str).collect::<Vec<_>>(), &records);
        assert!(found.lines().all(|line| measure_text_width(line) <= 100), "{found}");
        assert_eq!(found.matches("83.3 GFLOP/s").count(), count, "{found}");
        assert_eq!(found.matches("\n---").count(), count.div_ceil(6), "{found}");
    }
}

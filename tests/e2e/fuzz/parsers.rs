//! Everything that users type or save, in this process and with overflow checks.

use std::{fs, io};

use etalon_decoder::{Decoder, Graph, Schedule, Span};
use etalon_engine::{Axis, Feeds, ModelJob, ModelSource, Request, Selection, Spec};
use etalon_onnx::{Room, read_array};
use etalon_ops::{Case, Registry};
use etalon_report::{
    Matrix, Plots, Report, TableStyle, write_csv, write_gbench, write_junit, write_summary,
    write_table,
};
use serde_json::{Value, json};

use super::{Dice, fuzz};
use crate::decoder::files::Tiny;
use crate::docs::{blocks, page};
use crate::harness::root;
use crate::model::files::{floats, npy, perceptron};
use crate::promises::{RUNS, frozen};

fn texts<T: AsRef<str>>(all: impl IntoIterator<Item = T>) -> Vec<Vec<u8>> {
    all.into_iter().map(|text| text.as_ref().as_bytes().to_vec()).collect()
}

#[test]
fn ids() {
    let pinned = fs::read_to_string(frozen("cases.txt")).unwrap();
    let samples = texts(pinned.lines().map(|line| line.split(' ').next().unwrap()));
    assert!(samples.len() > Registry::builtin().iter().count());
    fuzz(20_000, |dice| {
        let typed = String::from_utf8_lossy(&dice.damaged(&samples)).into_owned();
        let case = typed.parse::<Case>();
        case.inspect(|case| {
            assert_eq!(case.id().parse::<Case>().unwrap().id(), case.id(), "{typed}")
        })
        .is_ok()
    });
}

#[test]
fn decoders() {
    let (folder, tiny) = (tempfile::tempdir().unwrap(), Tiny::of("q8_0"));
    let (file, gguf, weights) =
        (folder.path().join("a.gguf"), tiny.gguf(), Tiny::of("f32").safetensors());
    let (header, data) = (vec![gguf.header()], gguf.data());
    let (listing, values) =
        weights.split_at(8 + u64::from_le_bytes(weights[..8].try_into().unwrap()) as usize);
    let configs = texts([tiny.config().to_string()]);
    fuzz(3000, |dice| {
        let (mut config, mut listing, mut path) =
            (configs[0].clone(), listing.to_vec(), folder.path());
        match dice.below(3) {
            0 => config = dice.damaged(&configs),
            1 => listing = dice.damaged(&[listing]),
            _ => path = &file,
        }
        if path == file {
            fs::write(&file, [dice.damaged(&header), data.clone()].concat()).unwrap();
        } else {
            fs::write(path.join("config.json"), config).unwrap();
            fs::write(path.join("model.safetensors"), [&listing, values].concat()).unwrap();
        }
        let lower = |decoder: Decoder| {
            let graph = Graph::new(&decoder, decoder.usual_cache_dtype(), true);
            Schedule::new(&graph, Span { depth: 3, passes: 2, each: 1 }, false)
        };
        Decoder::open(path).map(lower).is_ok()
    });
}

#[test]
fn sweeps_and_specs() {
    let axes =
        texts(["size=4..64:x2", "k=4..12:+4", "dtype=f32,f64", "shape=3x4,5", "alpha=0.5-2i,1"]);
    let specs =
        texts(["cpu:threads=2,label=a", "./my.so:backend=b,math=tf32", "cblas:lib=/a/b:c.so"]);
    fuzz(1500, |dice| {
        let [axis, spec] = [&axes, &specs]
            .map(|samples| String::from_utf8_lossy(&dice.damaged(samples)).into_owned());
        let _ = spec.parse::<Spec>().map(|spec| spec.to_string());
        let patterns = ["gemm/size=4", "sum/shape=4"].map(str::to_owned).into();
        axis.parse::<Axis>().is_ok_and(|axis| {
            Selection { patterns, axes: vec![axis], ..Selection::default() }
                .cases_in(&Registry::builtin(), &mut drop)
                .is_ok()
        })
    });
}

#[test]
fn tables_and_suites() {
    let (folder, running) = (tempfile::tempdir().unwrap(), page("docs/running.md"));
    let saved = "Sizes;;\r\n\r\nM;N;K;Alpha\r\n1.024;8;3;0,5\r\n\"4\";5;6;\r\n".to_owned();
    let tables = texts(blocks(&running, "csv").into_iter().chain([saved]));
    let kinds = [("csv", tables), ("toml", texts(blocks(&running, "toml")))];
    fuzz(800, |dice| {
        let (kind, samples) = dice.pick(&kinds);
        let file = folder.path().join(format!("cases.{kind}"));
        fs::write(&file, dice.damaged(samples)).unwrap();
        Selection { file: Some(file), ..Selection::default() }
            .cases_in(&Registry::builtin(), &mut drop)
            .is_ok()
    });
}

#[test]
fn models_and_arrays() {
    let folder = tempfile::tempdir().unwrap();
    let (file, array) = (folder.path().join("m.onnx"), folder.path().join("x.npy"));
    let mut models = vec![
        perceptron(1.0).model().as_ref().to_vec(),
        fs::read(root().join("tests/models/example.onnx")).unwrap(),
    ];
    let arrays =
        [npy("<f4", false, "(2, 3)", &floats([1.0; 6])), npy(">i2", true, "(1, 2, 2)", &[1; 8])];
    // Such as those that tests/models/operator_tests.py writes, which have every operator.
    if let Some(more) = std::env::var_os("ETALON_FUZZ_MODELS") {
        let files = fs::read_dir(more)
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("model.onnx")).ok());
        models.extend(files);
    }
    fuzz(3000, |dice| {
        fs::write(&array, dice.damaged(&arrays)).unwrap();
        let _ = read_array(&array, Room(1 << 30));
        fs::write(&file, dice.damaged(&models)).unwrap();
        let Ok(source) = ModelSource::open(&file) else { return false };
        [vec![], vec!["batch=1".parse().unwrap()]].into_iter().any(|dimensions| {
            let request = Request {
                file: file.clone(),
                feeds: Feeds { dimensions, ..Feeds::default() },
                fuse: true,
                ..Request::default()
            };
            ModelJob::new(&source, &request, 0).is_ok_and(|job| job.cases().is_ok())
        })
    });
}

/// Puts something wild in the place of one value, somewhere within.
fn spoil(value: &mut Value, dice: &mut Dice) {
    match value {
        Value::Object(fields) if !fields.is_empty() && dice.below(30) > 0 => {
            let which = dice.below(fields.len());
            spoil(fields.values_mut().nth(which).unwrap(), dice);
        }
        Value::Array(items) if !items.is_empty() && dice.below(8) > 0 => {
            let which = dice.below(items.len());
            spoil(&mut items[which], dice);
        }
        Value::Array(items) => items.clear(),
        Value::Number(_) => {
            *value = dice
                .pick(&[
                    json!(0),
                    json!(1),
                    json!(-1),
                    json!(1e308),
                    json!(1e-320),
                    json!(u64::MAX),
                    json!(null),
                ])
                .clone()
        }
        Value::String(text) => {
            *text = (*dice.pick(&["", "é\n", "ok", "wrong", "cpu", "gemm/m=0", "model"])).to_owned()
        }
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = Value::Null,
    }
}

#[test]
fn stored_runs() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fuzz(300, |dice| {
        let run = *dice.pick(&RUNS);
        for file in ["run.json", "cases.json", "results.jsonl"] {
            let Ok(stored) = fs::read(frozen(&format!("runs/{run}/{file}"))) else { continue };
            let values = serde_json::Deserializer::from_slice(&stored)
                .into_iter::<Value>()
                .map(Result::unwrap);
            let lines = values.map(|mut value| {
                (0..dice.below(4) / 2).for_each(|_| spoil(&mut value, dice));
                format!("{value}\n")
            });
            fs::write(folder.join(file), String::from_iter(lines)).unwrap();
        }
        let sources = etalon_report::Source::find(&[(None, folder.to_owned())]);
        let Ok(matrix) = sources.and_then(|sources| Matrix::read(sources, None)) else {
            return false;
        };
        let (report, out) = (Report::of(&matrix, folder), &mut io::sink());
        let written = [
            report.write_html(out),
            report.write_markdown(&Plots::Inline, out),
            write_table(folder, TableStyle { width: 100, colour: false }, out),
            write_summary(folder, None, TableStyle { width: 40, colour: false }, out),
            write_csv(&matrix, out),
            write_gbench(&matrix, out),
            write_junit(matrix.sources(), &[], out),
        ];
        written.iter().all(Result::is_ok)
    });
}

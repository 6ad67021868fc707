//! The cases and the models of each part, and where they come from.

use std::path::PathBuf;

use anyhow::Context;
use etalon_ops::Case;
use xshell::cmd;

use super::Options;
use super::drawn::Draws;
use super::runs::{Batch, Subject};
use crate::bench::{Bench, document};

/// Powers of two, and sizes between them.
const SQUARES: [usize; 17] =
    [8, 12, 16, 24, 32, 50, 64, 100, 128, 200, 256, 400, 512, 750, 1024, 1500, 2048];
const NETWORKS: [&str; 9] = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
];
const MINILM: &str = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx";
pub const MINILM_SIZES: &[&str] = &["--dim", "batch_size=1", "--dim", "sequence_length=128"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    Direct,
    Blas,
    Layers,
    Models,
    Deployed,
    DrawnSgemm,
    DrawnConv,
    Sgemm,
    Quantised,
    Bf16,
    I8,
    Half,
    Attention,
    Decoders,
}

impl Part {
    /// Why its peer cannot do its work on this processor, if that is so.
    pub fn lacking_peer(self, bench: &Bench) -> anyhow::Result<Option<String>> {
        let Some(dtype) = self.gemm_dtype() else { return Ok(None) };
        // A run in which a backend supports nothing is an error, so it has a case in f32 too.
        let cases = format!("gemm/dtype=f32/size=8,gemm/dtype={dtype}/size=8");
        let run = bench.run(&["-b", "onednn", "-r", &cases, "-n", "1"])?;
        let mut results = run["results"].as_array().into_iter().flatten();
        let refusal = results.find(|own| own["status"] == "unsupported");
        Ok(refusal
            .map(|own| format!("onednn says: {}", own["reason"].as_str().unwrap_or_default())))
    }

    /// Whether its peers can be held to AVX2.
    pub fn can_be_held(self) -> bool {
        matches!(
            self,
            Part::Blas | Part::Layers | Part::DrawnSgemm | Part::DrawnConv | Part::Sgemm | Part::I8
        )
    }

    fn gemm_dtype(self) -> Option<&'static str> {
        match self {
            Part::Bf16 => Some("bf16"),
            Part::I8 => Some("i8"),
            _ => None,
        }
    }

    pub fn batches(self, bench: &Bench, options: &Options) -> anyhow::Result<Vec<Batch>> {
        let table = |name: &str| {
            let file =
                bench.shell.current_dir().join(&options.deepbench).join(format!("{name}.csv"));
            listed(bench, &["--cases", &file.display().to_string()])
                .context("give DeepBench's tables with --deepbench")
        };
        let squares = || {
            listed(
                bench,
                &["-r", "sgemm", "-a", &format!("size={}", etalon_ops::join(SQUARES, ","))],
            )
        };
        let (lists, backends): (_, &'static [&'static str]) = match self {
            Part::Sgemm => (
                vec![squares()?, table("gemm_inference_device")?, table("gemm_inference_server")?],
                &["cpu", "onednn", "openblas"],
            ),
            Part::DrawnSgemm => {
                (vec![Draws::new(options.seed).sgemms()?], &["cpu", "onednn", "openblas"])
            }
            Part::DrawnConv => (vec![Draws::new(options.seed).convolutions()?], &["cpu", "onednn"]),
            Part::Blas => (
                vec![
                    listed(bench, &["--suite", "blas"])?,
                    listed(bench, &["-r", "dgemm,cgemm,zgemm", "-a", "size=1000"])?,
                ],
                &["cpu", "openblas"],
            ),
            Part::Layers => {
                let ops = "conv2d,softmax,batch_norm,layer_norm,lrn,max_pool,avg_pool";
                (
                    vec![
                        table("conv_inference_device")?,
                        for_onednn(listed(bench, &["--suite", "layers", "-r", ops])?)?,
                    ],
                    &["cpu", "onednn"],
                )
            }
            Part::Quantised => {
                let of = |shapes, formats| {
                    listed(bench, &["-r", shapes, "-a", "rows=1,8,64,512", "-a", formats])
                };
                (
                    vec![
                        of(
                            "dense/inputs=1536/outputs=576,dense/size=2048,dense/size=4096",
                            "format=q8_0,q4_0,q4_k,q6_k",
                        )?,
                        // 576 is no multiple of the other formats' 256.
                        of("dense/size=576", "format=q8_0,q4_0")?,
                    ],
                    &["cpu", "ggml"],
                )
            }
            Part::Bf16 | Part::I8 => {
                let dtype = format!("dtype={}", self.gemm_dtype().unwrap_or_default());
                let retyped = |case: &Case| case.id().replace("dtype=f32", &dtype).parse();
                let all = [squares()?, table("gemm_inference_device")?].concat();
                (vec![all.iter().map(retyped).collect::<Result<_, _>>()?], &["cpu", "onednn"])
            }
            Part::Half => (
                vec![listed(bench, &["--suite", "precision", "-r", "add,multiply,relu,exp,sum"])?],
                &["cpu"],
            ),
            Part::Attention => (vec![attention()?], &["cpu", "ggml", "torch"]),
            Part::Models => return models(bench),
            Part::Deployed => return deployed(bench),
            // These have runs of their own.
            Part::Direct | Part::Decoders => return Ok(Vec::new()),
        };
        let mut cases = lists.concat();
        cases.sort_by(|a, b| a.id().cmp(b.id()));
        cases.dedup_by(|a, b| a.id() == b.id());
        // Five trials of each of the largest would take an hour.
        let is_slow =
            |case: &Case| case.signature().cost.flops > 4e9 || case.signature().cost.bytes > 4e8;
        let (slow, quick): (Vec<_>, Vec<_>) = cases.into_iter().partition(is_slow);
        let seconds =
            if matches!(self, Part::Blas | Part::Quantised | Part::DrawnSgemm | Part::DrawnConv) {
                "0.05"
            } else {
                "0.15"
            };
        let batches = [(quick, ["--max-time", seconds]), (slow, ["-n", "3"])]
            .into_iter()
            .filter(|own| !own.0.is_empty());
        Ok(Vec::from_iter(batches.map(|(cases, pace)| Batch {
            subject: Subject::Cases(cases.iter().map(|case| case.id().to_owned()).collect()),
            backends,
            pace,
            is_held: options.avx2,
        })))
    }
}

/// The heads of SmolLM2-135M and of Qwen3-0.6B on a cache in f16, and of GPT-2 and BERT as PyTorch has them. Each takes
/// up to 512 queries, and then one.
fn attention() -> anyhow::Result<Vec<Case>> {
    let models = [
        "format=f16/heads=9/kv_heads=3/head_dim=64/causal=true/layout=bshd",
        "format=f16/heads=16/kv_heads=8/head_dim=128/causal=true/layout=bshd",
        "heads=12/head_dim=64/causal=true",
        "heads=12/head_dim=64",
    ];
    let sizes =
        [128, 300, 1024, 4096].into_iter().flat_map(|keys| [(keys.min(512), keys), (1, keys)]);
    let ids = sizes.flat_map(|(queries, keys)| {
        models.map(|model| format!("attention/{model}/queries={queries}/keys={keys}"))
    });
    Ok(ids.map(|id| id.parse()).collect::<Result<_, _>>()?)
}

fn listed(bench: &Bench, selection: &[&str]) -> anyhow::Result<Vec<Case>> {
    let listed = document(
        std::process::Command::new(&bench.etalon)
            .args(["list", "--format", "json"])
            .args(selection),
    )?;
    let ids =
        listed["cases"].as_array().into_iter().flatten().filter_map(|row| row["case"].as_str());
    Ok(ids.map(str::parse).collect::<Result<_, _>>()?)
}

/// Layers in the form that oneDNN's own users give it: with the channels last and, for inference, with weights that
/// are reordered once. A convolution that was in `nchw` is kept beside that form.
///
/// A backward `max_pool` or `lrn` is left out. Those users keep the forward pass's workspace, but a step has none,
/// so `onednn` runs both passes.
fn for_onednn(cases: Vec<Case>) -> anyhow::Result<Vec<Case>> {
    let mut all = Vec::new();
    for case in cases {
        let (op, mut id) = (case.op().name, case.id().to_owned());
        let is_backward = id.contains("/pass=backward");
        if is_backward && ["max_pool", "lrn"].contains(&op) {
            continue;
        }
        let is_nchw = !["softmax", "layer_norm"].contains(&op) && !id.contains("/layout=nhwc");
        if is_nchw {
            id += "/layout=nhwc";
        }
        if op == "conv2d" && !is_backward {
            id += "/weights=constant";
        }
        all.push(id.parse()?);
        all.extend((op == "conv2d" && is_nchw).then_some(case));
    }
    Ok(all)
}

/// The files of some networks, which are made afresh, and last that of MiniLM, which is downloaded once.
pub fn model_files(bench: &Bench, networks: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let (shell, folder) = (bench.shell, bench.new_folder()?);
    bench.make_networks(&folder, networks)?;
    let minilm = dirs::cache_dir().context("no home folder")?.join("etalon/models/minilm.onnx");
    if !minilm.exists() {
        cmd!(shell, "curl --fail --location --no-progress-meter --create-dirs --remove-on-error --output {minilm} {MINILM}").run()?;
    }
    Ok(networks.iter().map(|name| folder.join(format!("{name}.onnx"))).chain([minilm]).collect())
}

/// Only MiniLM has free dimensions, so only there can ONNX Runtime build two graphs.
fn models(bench: &Bench) -> anyhow::Result<Vec<Batch>> {
    let batch = |file, flags, backends| Batch {
        subject: Subject::Model(file, flags),
        backends,
        pace: ["--max-time", "2"],
        is_held: false,
    };
    let mut files = model_files(bench, &NETWORKS)?;
    let both = &["cpu", "onnxruntime", "onnxruntime:dims=fixed,label=onnxruntime-fixed"];
    let sentence = files.pop().map(|minilm| batch(minilm, MINILM_SIZES, both));
    let networks = files.into_iter().map(|file| batch(file, &[], &["cpu", "onnxruntime"]));
    Ok(networks.chain(sentence).collect())
}

/// The networks of `tests/models/exports.py`.
fn deployed(bench: &Bench) -> anyhow::Result<Vec<Batch>> {
    let names = [
        "minilm-int8",
        "resnet50-qdq",
        "resnet50-qdq-7-bits",
        "minilm-optimised",
        "unet",
        "lstm",
        "vit-f16",
        "vit-qdq",
    ];
    let (python, folder) =
        (crate::setup::vendor_folder()?.join("python/bin/python3"), bench.new_folder()?);
    let export = cmd!(bench.shell, "{python} tests/models/exports.py {folder} {names...}");
    export.quiet().run().context("the exports need the Python of `cargo xtask setup`")?;
    Ok(Vec::from_iter(names.map(|name| Batch {
        subject: Subject::Model(
            folder.join(format!("{name}.onnx")),
            if name.starts_with("minilm") { MINILM_SIZES } else { &[] },
        ),
        backends: &["cpu", "onnxruntime"],
        pace: ["--max-time", "2"],
        is_held: false,
    })))
}

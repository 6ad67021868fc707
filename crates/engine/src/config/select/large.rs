//! The cases of `check --large`: sizes past the ranges of short, float and 32-bit indices.

use std::collections::HashSet;

use etalon_core::Dtype;
use etalon_ops::{Case, Draft, Group, Op};

use super::limits::{MAX_CASES, too_many};
use super::{EdgeCases, Selected};
use crate::Error;

/// Where no op is named, one of each family stands for the rest in the tiers that take gigabytes.
const ONE_OF_EACH_FAMILY: [&str; 16] = [
    "axpy",
    "dot",
    "gemv",
    "ger",
    "trsv",
    "spmv",
    "gemm",
    "trsm",
    "neg",
    "add",
    "sum",
    "argmax",
    "uniform",
    "transpose",
    "softmax",
    "conv2d",
];

/// What a case goes past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tier {
    /// 2^16 elements, along every axis in turn.
    Short,
    /// 2^24 elements, beyond which an f32 no longer counts.
    Float,
    /// So many bits of a byte offset.
    Bytes(u32),
    /// So many bits of an element's index.
    Index(u32),
}

const TIERS: [Tier; 6] =
    [Tier::Short, Tier::Float, Tier::Bytes(31), Tier::Bytes(32), Tier::Index(31), Tier::Index(32)];

impl Tier {
    /// Odd, and a sixteenth over the limit, so that a good part of any output depends on what lies past it.
    fn size(self, dtype: Dtype) -> usize {
        let limit = match self {
            Tier::Short => 1 << 16,
            Tier::Float => 1 << 24,
            Tier::Bytes(bits) => (1 << bits) / dtype.size(),
            Tier::Index(bits) => 1 << bits,
        };
        limit + limit / 16 + 3
    }
}

/// Adds large cases of the ops whose edge cases were `drawn`, the smallest tier first. `are_named`
/// says whether the user chose these ops.
pub fn add_large_cases(
    cases: &mut Vec<Selected>,
    drawn: &[EdgeCases],
    are_named: bool,
) -> Result<(), Error> {
    let before = cases.len();
    add(cases, &Vec::from_iter(drawn.iter().map(|own| &own.draft)), are_named);
    match cases.len() {
        count if count == before => Err(Error::at(
            "--large",
            "no selected case has a size left to choose; name an op without its sizes, as in -r axpy",
        )),
        ..=MAX_CASES => Ok(()),
        count => Err(too_many("--large", count)),
    }
}

fn add(cases: &mut Vec<Selected>, drafts: &[&Draft], are_named: bool) {
    let mut seen: HashSet<String> = cases.iter().map(|case| case.id.clone()).collect();
    for tier in TIERS {
        let large = drafts.iter().flat_map(|draft| of_tier(draft, tier, are_named));
        let ids = large.map(|case| case.id().to_owned()).filter(|id| seen.insert(id.clone()));
        cases.extend(ids.map(|id| Selected { name: None, id, weight: None }));
    }
}

fn of_tier(draft: &Draft, tier: Tier, is_named: bool) -> Vec<Case> {
    let (op, text) = (draft.op(), format!("{draft}/"));
    let given = op.dtypes().iter().position(|dtype| text.contains(&format!("/dtype={dtype}/")));
    let dtypes = given.map_or(op.dtypes(), |at| &op.dtypes()[at..=at]);
    let dtypes = match tier {
        Tier::Short => dtypes,
        Tier::Float if is_named || op.level() == Some(1) => dtypes,
        Tier::Float => &dtypes[..1],
        _ if is_named || ONE_OF_EACH_FAMILY.contains(&op.name) => &dtypes[..1],
        _ => &[],
    };
    let forms: &[&str] = match tier {
        Tier::Short if op.takes("order") => &["order=row", "order=col"],
        Tier::Short if op.takes("channels") && op.takes("layout") => {
            let all = &["", "layout=nhwc", "pass=backward", "layout=nhwc/pass=backward"];
            if op.takes("pass") { all } else { &all[..2] }
        }
        // Every library has it, even through Fortran's symbols.
        _ if op.takes("order") => &["order=col"],
        Tier::Short | Tier::Float if op.takes("pass") => &["", "pass=backward"],
        _ => &[""],
    };
    let mut cases = Vec::new();
    for &dtype in dtypes.iter().filter(|dtype| is_named || !dtype.is_low_precision()) {
        let size = tier.size(dtype);
        let templates = match op.level() {
            Some(_) => blas(op, tier),
            None => arrays_and_layers(op, tier).into_iter().map(str::to_owned).collect(),
        };
        for template in templates {
            let sizes = template
                .replace('L', &size.to_string())
                .replace('R', &(size.isqrt() + 1).to_string())
                .replace('P', &((2 * size).isqrt() + 1).to_string())
                .replace('S', &(size / 64 + 1).to_string());
            for form in forms {
                let own = Draft::new(op).assign(&format!("dtype={dtype}/{sizes}/{form}"));
                // The user's parameters may rule a case out, as a leading dimension does.
                cases.extend(own.expect("parameters of the op").overlaid(draft).finish());
            }
        }
    }
    cases
}

/// In a template, L is the tier's size. R is the side of a square of that many elements, and P that
/// of a packed triangle. S is a stride that takes 65 rows or elements that far.
fn blas(op: &Op, tier: Tier) -> Vec<String> {
    let is_band = op.level() == Some(2) && op.takes("k");
    // Those with one long axis, and then those that are large in area.
    let (long, wide): (&[&str], &[&str]) = match op.level() {
        _ if !op.takes("n") => return Vec::new(),
        Some(1) => (&["n=L"], &[]),
        Some(2) if op.takes("kl") => (&["size=L/kl=1/ku=1"], &[]),
        Some(2) if is_band => (&["n=L/k=1"], &[]),
        Some(2) if op.takes("m") => (&["m=L/n=2", "m=2/n=L"], &["size=R"]),
        Some(2) => (&[], if op.takes("lda") { &["n=R"] } else { &["n=P"] }),
        _ if op.takes("side") => {
            (&["m=2/n=L/side=left", "m=L/n=2/side=right"], &["m=R/n=2/side=left"])
        }
        _ if op.takes("m") => (&["m=L/n=2/k=2", "m=2/n=L/k=2", "m=2/n=2/k=L"], &["m=R/n=R/k=2"]),
        _ => (&["n=2/k=L"], &["n=R/k=2"]),
    };
    let widths = if op.takes("kl") { "/kl=2/ku=1" } else { ["", "/k=2"][usize::from(is_band)] };
    let strides = op.keys().filter(|key| key.starts_with("ld") || key.starts_with("inc"));
    let mut strided = Vec::from_iter(strides.map(|key| format!("size=65{widths}/{key}=S")));
    let dense = match tier {
        Tier::Short => [long, wide].concat(),
        Tier::Float => {
            strided.clear();
            [long, wide].concat()
        }
        // Each of these takes seconds, so one has the last operand's stride, and one the first's.
        Tier::Bytes(31) => return strided.pop().into_iter().collect(),
        Tier::Bytes(_) => return strided.into_iter().take(1).collect(),
        Tier::Index(_) => (if op.level() == Some(1) { long } else { wide }).to_vec(),
    };
    dense.into_iter().map(str::to_owned).chain(strided).collect()
}

/// With the letters of [`blas`].
fn arrays_and_layers(op: &Op, tier: Tier) -> Vec<&'static str> {
    // The first is for every tier, so many for 2^24, and all for 2^16.
    let (count, all): (usize, &[&str]) = match (op.name, op.groups[0]) {
        ("transpose", _) => (1, &["shape=RxR", "shape=Lx3", "shape=3xL"]),
        ("concat", _) => (1, &["shape=L/lengths=5", "shape=Lx2/axis=1", "shape=5/lengths=L"]),
        ("slice", _) => (2, &["shape=L/step=-3", "shape=RxR/start=1x1", "shape=Lx3/start=1x1"]),
        ("gather", _) => (2, &["shape=L/indices=999", "shape=9/indices=L", "shape=3xL/indices=2"]),
        ("pad", _) => (1, &["shape=L/before=3", "shape=Lx2/before=1x1", "shape=3/before=L"]),
        ("batch_matmul" | "qmatmul", _) => (
            2,
            &[
                "batch=S/size=8",
                "m=R/n=R/k=2",
                "batch=L/size=2",
                "m=L/size=2",
                "n=L/size=2",
                "k=L/size=2",
            ],
        ),
        ("top_k", _) => (2, &["shape=RxR/k=3", "shape=L/k=5", "shape=Lx2/axis=0/k=2"]),
        ("resample", _) => (2, &["shape=RxR/axis=1/to=R", "shape=L/to=999", "shape=9/to=L"]),
        ("convolve", _) => (2, &["m=L/n=3", "m=3/n=L"]),
        ("dense", _) => (
            2,
            &[
                "size=R",
                "rows=L/size=1",
                "rows=L/size=2",
                "inputs=L/outputs=2",
                "inputs=2/outputs=L",
            ],
        ),
        // A sum in i32 has at most 2^15 terms.
        ("qdense", _) => (2, &["inputs=64/outputs=S", "rows=L/size=1", "inputs=2/outputs=L"]),
        ("conv2d" | "qconv2d", _) => (
            1,
            &[
                "channels=1/size=R/filters=1/kernel=2",
                "batch=L/channels=1/size=2/filters=2/kernel=2",
                "channels=L/size=2/filters=2/kernel=2",
                "channels=2/size=2/filters=L/kernel=2",
                "channels=2/height=L/width=2/filters=2/kernel=2",
                "channels=2/height=2/width=L/filters=2/kernel=2",
            ],
        ),
        ("max_pool" | "avg_pool", _) => (
            1,
            &[
                "channels=1/size=R/kernel=2/stride=2",
                "batch=L/channels=1/size=2",
                "channels=L/size=2",
                "channels=2/height=L/width=2/kernel=2",
                "channels=2/height=2/width=L/kernel=2",
                "channels=2/height=2/width=L",
            ],
        ),
        ("img_crop", _) => (
            1,
            &[
                "channels=1/size=R/to=R",
                "channels=L/size=2/to=1",
                "channels=2/height=3/width=L/to=2xL",
            ],
        ),
        // A sum inside a formula is held to 2^16 roundings, so the longest lines here have about as many terms.
        ("batch_norm" | "lrn", _) => (
            1,
            &[
                "channels=R/height=1/width=R",
                "batch=L/channels=1/size=2",
                "channels=L/size=2",
                "channels=2/height=L/width=2",
                "channels=2/height=2/width=L",
            ],
        ),
        ("attention", _) => (
            1,
            &[
                "heads=1/queries=1/keys=S/head_dim=64",
                "heads=1/queries=L/keys=2/head_dim=2",
                "heads=2/kv_heads=1/queries=2/keys=L/head_dim=2/causal=true",
                "heads=L/keys=2/head_dim=2",
                "batch=L/heads=1/keys=2/head_dim=2",
            ],
        ),
        ("rope", _) => (1, &["heads=1/tokens=S/head_dim=64", "heads=L/tokens=2/head_dim=2"]),
        ("layer_norm" | "rms_norm", _) => (1, &["shape=RxR", "shape=2xL", "shape=Lx3"]),
        ("softmax", _) => {
            (2, &["shape=RxR", "shape=L", "shape=Lx3", "shape=Lx2/axis=0", "shape=3xL/axis=0"])
        }
        ("softmax_cross_entropy", _) => {
            (1, &["rows=R/classes=R", "rows=2/classes=L", "rows=L/classes=3"])
        }
        ("cast", _) => (1, &["shape=L/to=f32", "shape=L/to=f64", "shape=Lx2/to=i32/view=padded"]),
        (_, Group::Memory) => (0, &[]),
        (_, Group::Random) => (1, &["shape=L"]),
        _ if op.takes("axis") => (
            2,
            &[
                "shape=RxR/axis=1",
                "shape=L",
                "shape=Lx2/axis=0",
                "shape=Lx2/axis=1",
                "shape=2xL/axis=0",
            ],
        ),
        // One operand takes the least memory.
        _ if matches!(tier, Tier::Bytes(_)) && op.takes("in_place") => (
            1,
            if op.takes("scalar") {
                &["shape=L/in_place=true/scalar=3"]
            } else {
                &["shape=L/in_place=true"]
            },
        ),
        _ if op.takes("with") => (1, &["shape=L", "shape=Lx2/with=2", "shape=2xL/with=2x1"]),
        _ => (1, &["shape=L", "shape=Lx2/view=padded", "shape=2xL/view=transposed"]),
    };
    let count = match tier {
        Tier::Short => all.len(),
        Tier::Float => count,
        // The next tier has twice the bytes, and every element of these is computed.
        Tier::Bytes(32) => 0,
        Tier::Bytes(_) | Tier::Index(_) => count.min(1),
    };
    all[..count].to_vec()
}

#[cfg(test)]
mod tests {
    use etalon_ops::Registry;

    use super::*;

    /// The elements that its largest operand spans.
    fn span(case: &Case) -> f64 {
        let tensors = case.signature().tensors.iter();
        tensors.map(|tensor| tensor.footprint() / tensor.dtype.size() as f64).fold(0.0, f64::max)
    }

    #[test]
    fn every_op_with_a_size_has_cases_past_each_limit() {
        let has_size =
            |op: &&Op| op.groups[0] != Group::Memory && !["rotg", "rotmg"].contains(&op.name);
        for op in Registry::builtin().iter().filter(has_size) {
            for (tier, bits) in
                [(Tier::Short, 16), (Tier::Float, 24), (Tier::Index(31), 31), (Tier::Index(32), 32)]
            {
                let cases = of_tier(&Draft::new(op), tier, true);
                let is_past = |case: &Case| span(case) > 2f64.powi(bits);
                assert!(!cases.is_empty() && cases.iter().all(is_past), "{} {tier:?}", op.name);
            }
        }
    }

    #[test]
    fn what_the_user_has_set_is_kept_and_a_byte_offset_follows_the_dtype() {
        let mut cases = Vec::new();
        add(&mut cases, &[&"daxpy/alpha=2".parse().unwrap()], true);
        assert!(cases.iter().all(|case| case.id.starts_with("axpy/dtype=f64/")));
        assert!(cases.iter().all(|case| case.id.contains("/alpha=2")));
        let bytes = of_tier(&"daxpy".parse().unwrap(), Tier::Bytes(31), true);
        assert!((2f64.powi(28)..2f64.powi(29)).contains(&span(&bytes[0])));
    }
}

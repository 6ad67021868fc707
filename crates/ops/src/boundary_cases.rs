//! The edge cases that chance must not leave out: each axis past the usual sizes of a block, with a
//! remainder and with none, while the other axes have several elements; a row length in each octave,
//! since kernels choose their paths by it; each remainder after whole vectors; and the sizes and scalars that
//! return early.

use crate::blas_form::{Family, Storage};
use crate::{Draft, Group, Op};

const VECTORS: &[&str] = &[
    "n=70001/alpha=2",
    "n=4096/alpha=2",
    "n=1031",
    "n=4133/incx=2/incy=3/alpha=2",
    "n=33001/alpha=2/offset_x=1/offset_y=3",
    "n=0/alpha=2",
    "n=1/alpha=2",
    "n=2/alpha=2",
    "n=37/alpha=0/c=-1/s=0",
    "n=37/alpha=1/c=0/s=1",
];

const MATRIX_VECTOR: &[&str] = &[
    "m=19/n=4133/alpha=2/beta=-2",
    "m=4133/n=19/alpha=2/beta=-2",
    "m=19/n=4133/trans=t/alpha=2/beta=-2",
    "m=4133/n=19/trans=t/alpha=2/beta=-2",
    "m=7/n=1031",
    "m=521/n=523",
    "m=64/n=1024/alpha=2/beta=-2",
    "m=1/n=37/alpha=2/beta=-2",
    "m=37/n=1/alpha=2/beta=-2",
];

const GEMM: &[&str] = &[
    "m=261/n=263/k=259",
    "m=67/n=131/k=259/alpha=2/beta=-2/trans_b=t",
    "m=131/n=67/k=259/alpha=2/beta=-2/trans_a=t",
    "m=19/n=37/k=1031/alpha=2/beta=-2",
    "m=5/n=7/k=4133",
    "m=4133/n=7/k=5",
    "m=7/n=4133/k=5",
    "m=1/n=263/k=259/alpha=2/beta=-2",
    "m=263/n=1/k=259/alpha=2/beta=-2",
    "m=128/n=128/k=128/alpha=2/beta=-2",
    "m=32/n=64/k=1024",
    "m=9/n=1031/k=521/alpha=2/beta=-2",
    "m=1031/n=9/k=521/alpha=2/beta=-2",
];

const BATCHED_GEMM: &[&str] = &[
    "batch=2/m=67/n=131/k=67",
    "batch=3/m=5/n=19/k=1031/trans_b=t",
    "batch=2/size=64",
    "batch=261/m=3/n=5/k=7",
];

const ELEMENTS: &[&str] = &[
    "shape=70001",
    "shape=4096",
    "shape=1031/in_place=true",
    "shape=16411/in_place=true",
    "shape=17001/offset_x=1/offset_z=3",
];

const PAIRS: &[&str] = &[
    "shape=70001",
    "shape=4096/scalar=2",
    "shape=1031/scalar=-0.1/in_place=true",
    "shape=5x1031/with=1031",
    "shape=261x19/with=261x1",
    "shape=3x5x37/with=5x1",
    "shape=3x5x37/with=3x1x37",
    "shape=17001/offset_x=1/offset_y=2/offset_z=3",
    "shape=19x19/with=19x1",
    "shape=19x19/with=19",
];

const REDUCTIONS: &[&str] = &[
    "shape=70001",
    "shape=5x4133/axis=1",
    "shape=4133x5/axis=0",
    "shape=3x1024/axis=1",
    "shape=67x61/axis=1",
    "shape=131x389/axis=0",
    "shape=1031x7/axis=1",
    "shape=7x1031/axis=0",
    "shape=3x37x5/axis=1",
    "shape=5x1/axis=1",
    "shape=5x0/axis=1",
    "shape=2x389/axis=1",
    "shape=2x768/axis=1",
    "shape=2x3001/axis=1",
    "shape=12007",
    "shape=2x17001/axis=1",
];

/// For layers that work on each row.
const ROWS: &[&str] = &[
    "shape=67x61",
    "shape=9x1031",
    "shape=5x4133",
    "shape=3x1024",
    "shape=1031x5",
    "shape=5x1",
    "shape=70001",
    "shape=2x389",
    "shape=2x768",
    "shape=2x3001",
    "shape=2x9001",
    "shape=2x17001",
];

const LOGITS: &[&str] = &[
    "rows=67/classes=61",
    "rows=9/classes=1031",
    "rows=5/classes=4133",
    "rows=3/classes=1024",
    "rows=1031/classes=5",
    "classes=70001",
    "rows=2/classes=389",
    "rows=2/classes=768",
    "rows=2/classes=3001",
    "rows=2/classes=9001",
    "rows=2/classes=17001",
];

const CONVOLUTIONS: &[&str] = &[
    "channels=2/height=67/width=70/filters=3/kernel=3/pad=1/bias=true",
    "channels=2/height=4/width=263/filters=3/kernel=3",
    "batch=2/channels=261/size=4/filters=5/kernel=3/pad=1/bias=true",
    "batch=9/channels=5/size=3/filters=261/kernel=1/bias=true",
    "channels=1031/size=2/filters=19/kernel=1/bias=true/layout=nhwc",
    "channels=32/height=7/width=9/filters=32/kernel=3/pad=1/bias=true",
    "channels=3/size=23/filters=4/kernel=7/pad=3/stride=2",
    "batch=2/channels=5/height=7/width=9/filters=3/kernel=1/pad=1/stride=2",
    "batch=2/channels=6/height=9/width=13/filters=9/kernel=3x2/pad=2x1/stride=2x1/dilation=2x3/groups=3/bias=true",
    "batch=2/channels=5/size=7/filters=10/kernel=3/pad=1/pad_end=0x2/depthwise=true/bias=true",
    "batch=2/channels=5/size=5/filters=7/kernel=3/bias=true/residual=true/activation=relu",
    "channels=5/size=5/filters=7/kernel=3/bias=true/activation=relu6",
    "channels=2/size=9/filters=7/kernel=2/bias=true/activation=gelu",
    "channels=16/size=8/filters=16/kernel=3/pad=1",
    "batch=2/channels=3/height=9/width=19/filters=5/kernel=5/pad=2",
    "channels=19/height=6/width=37/filters=19/kernel=3/pad=1/stride=2/depthwise=true",
    "channels=2/size=27/filters=3/kernel=11/stride=4",
];

const DENSE: &[&str] = &[
    "rows=67/inputs=67/outputs=131/bias=true",
    "batch=2/rows=3/inputs=4133/outputs=7/bias=true",
    "inputs=1031/outputs=67/bias=true",
    "rows=3/inputs=7/outputs=1031/bias=true",
    "rows=1031/inputs=7/outputs=5",
    "rows=32/inputs=64/outputs=64/bias=true",
    "rows=5/inputs=1031/outputs=19/bias=true/residual=true/activation=relu",
    "rows=5/inputs=7/outputs=19/bias=true/activation=relu6",
    "rows=19/inputs=3/outputs=19/bias=true/activation=gelu",
    "rows=131/inputs=5/outputs=131/bias=true/residual=true",
];

const POOLS: &[&str] = &[
    "channels=2/height=67/width=70/kernel=3/pad=1/stride=2",
    "channels=2/height=7/width=263/kernel=2/stride=2",
    "batch=2/channels=261/height=3/width=5",
    "channels=3/height=67/width=65",
    "channels=261/size=4/kernel=3/pad=1/layout=nhwc",
    "batch=2/channels=3/height=11/width=14/kernel=7x5/pad=3x1/pad_end=1x2/stride=3x2/count_pad=true",
    "channels=2/height=2/width=3/kernel=5x7/pad=2x3",
];

const IMAGES: &[&str] = &[
    "batch=2/channels=2/height=67/width=65",
    "batch=2/channels=261/size=3",
    "batch=2/channels=261/size=3/layout=nhwc/statistics=running",
    "batch=2/channels=3/size=32/statistics=running",
    "batch=67/channels=3/size=1",
];

const ATTENTION: &[&str] = &[
    "heads=4/kv_heads=2/queries=1/keys=4096/head_dim=64/causal=true",
    "heads=6/kv_heads=2/queries=3/keys=1031/head_dim=64/causal=true/layout=bshd/capacity=1100",
    "heads=2/kv_heads=1/queries=67/keys=521/head_dim=32/causal=true",
    "heads=1/keys=263/head_dim=64/causal=true",
    "heads=2/kv_heads=1/keys=263/head_dim=16/causal=true/window=100/layout=bshd",
    "heads=1/queries=131/keys=256/head_dim=32",
    "heads=2/queries=1/keys=777/head_dim=128/causal=true/window=300",
    "heads=1/queries=9/keys=19/head_dim=263",
];

const ROTATIONS: &[&str] = &[
    "heads=2/tokens=263/head_dim=64",
    "heads=67/tokens=3/head_dim=128/pairing=adjacent/layout=bshd",
    "heads=1/tokens=2/head_dim=1030",
];

/// One for each remainder by 16 that the drawn sizes have only below 16, or not at all. They stand for
/// A, B and C in turn.
const REMAINDERS: [usize; 10] = [34, 51, 36, 53, 38, 58, 43, 60, 45, 62];
/// A larger case has only a forward pass, which keeps a check quick.
const MOST_BACKWARD_BYTES: f64 = 5e5;

impl Op {
    /// The case that is run with each of the remainders.
    fn remainders(&self) -> Option<&'static str> {
        let is_scanned = self.takes("axis") && self.groups[0] != Group::Custom;
        Some(match self.name {
            _ if self.level() == Some(1) && self.takes("n") => "n=A/alpha=2",
            "gemv" | "ger" | "gemm" | "batch_matmul" => "m=A/n=B/k=C/alpha=2/beta=-2",
            "dense" => "rows=A/inputs=B/outputs=C/bias=true",
            "conv2d" => "channels=A/height=2/width=B/filters=C/kernel=1x3/pad=0x1/bias=true",
            "max_pool" | "avg_pool" => "channels=2/height=3/width=A/kernel=3/pad=1",
            "batch_norm" => "batch=2/channels=2/height=1/width=A",
            "softmax" | "layer_norm" | "rms_norm" | "swiglu" => "shape=3xA",
            "attention" => "heads=1/queries=A/keys=B/head_dim=C",
            "softmax_cross_entropy" => "rows=3/classes=A",
            "transpose" => "shape=AxB",
            _ if is_scanned => "shape=3xA/axis=1",
            _ if matches!(self.groups[0], Group::Transform | Group::Pairwise) => "shape=A/to=i32",
            _ => return None,
        })
    }

    /// Any parameter in them that the op does not take is passed over.
    fn boundaries(&self) -> &'static [&'static str] {
        if let Some(form) = self.blas {
            return match form.family {
                Family::Vectors | Family::Dot | Family::Measure => VECTORS,
                Family::Gemm => GEMM,
                Family::Symm | Family::TriangleMatrix => {
                    &["m=261/n=19/alpha=2/beta=-2", "m=19/n=263/alpha=2/beta=-2"]
                }
                Family::RankK => &["n=131/k=19/alpha=2/beta=-2", "n=19/k=1031/alpha=2/beta=-2"],
                _ if form.level() == 1 || form.storage() == Storage::Band => &[],
                _ if form.has("m") => MATRIX_VECTOR,
                _ => &["n=261/alpha=2/beta=-2"],
            };
        }
        match (self.name, self.groups[0]) {
            ("softmax" | "layer_norm" | "rms_norm", _) => ROWS,
            ("attention", _) => ATTENTION,
            ("rope", _) => ROTATIONS,
            ("swiglu", _) => &["shape=70001", "shape=4096", "shape=5x1031/view=padded"],
            ("softmax_cross_entropy", _) => LOGITS,
            ("conv2d" | "qconv2d", _) => CONVOLUTIONS,
            ("dense" | "qdense", _) => DENSE,
            ("max_pool" | "avg_pool", _) => POOLS,
            ("batch_norm" | "lrn", _) => IMAGES,
            ("batch_matmul" | "qmatmul", _) => BATCHED_GEMM,
            ("quantize" | "dequantize" | "qadd", _) => ELEMENTS,
            ("resample", _) => &[
                "shape=19x1031/to=37",
                "shape=3x37x19/axis=1/to=261/taps=5",
                "shape=5x1031/axis=1/to=300",
            ],
            ("top_k", _) => &[
                "shape=70001/k=37",
                "shape=3x1031/k=1031",
                "shape=261x19/axis=0/k=5/keep=smallest",
                "shape=1031x5/k=1",
            ],
            ("cast", _) => &["shape=70001/to=i32", "shape=4096/to=i64", "shape=1031/to=bool"],
            ("transpose", _) => &[
                "shape=261x263",
                "shape=64x128",
                "shape=67x67",
                "shape=3x37x67/permutation=0x2x1",
                "shape=3x5x7/permutation=1x2x0",
                "shape=3x5x7x19/permutation=0x2x1x3",
                "shape=1x5x7x19/permutation=0x2x3x1",
                "shape=2x7x1x5/permutation=0x3x1x2",
            ],
            ("concat", _) => &[
                "shape=70001/lengths=1031",
                "shape=261x19/axis=1/lengths=5x0x37",
                "shape=3x5x7/axis=1/lengths=2x9",
            ],
            ("slice", _) => &[
                "shape=70001/start=3",
                "shape=19x37/start=2x5/to=7x19",
                "shape=37x1031/start=2x5/step=3x2/to=7x300",
                "shape=5x9x37/start=1x7x30/step=1x-2x-1/to=3x2x19",
            ],
            ("gather", _) => &[
                "shape=70001x2/indices=1031",
                "shape=19x1031/indices=37",
                "shape=3x37x5/axis=1/indices=261",
            ],
            ("pad", _) => &[
                "shape=70001/before=3/after=37/value=-1.5",
                "shape=19x261/before=2x19/after=5x1/value=-1.5",
                "shape=3x5x7/before=1x0x2/after=0x3x1",
                "shape=0x3/before=1x2",
            ],
            (_, Group::Transform | Group::Random) => ELEMENTS,
            (_, Group::Pairwise) => PAIRS,
            (
                _,
                Group::Accumulation
                | Group::IndexAccumulation
                | Group::Accumulation3
                | Group::SummaryStatistics,
            ) => REDUCTIONS,
            _ => &[],
        }
    }

    /// Its boundary cases, in its default dtype and in each pass. Some make no case of some ops, such
    /// as a mean of nothing.
    pub(crate) fn boundary_cases(&'static self) -> impl Iterator<Item = Draft> {
        let draft = move |text: &str| {
            let pairs = text.split('/').filter_map(|pair| pair.split_once('='));
            let pairs = pairs.filter(|(key, _)| self.takes(key));
            Draft::new(self).set(pairs).expect("values of the right kinds")
        };
        let remainders = (0..REMAINDERS.len()).filter_map(move |at| {
            let size = |ahead: usize| REMAINDERS[(at + ahead) % REMAINDERS.len()].to_string();
            let text = self.remainders()?.replace('A', &size(0));
            Some(draft(&text.replace('B', &size(3)).replace('C', &size(7))))
        });
        let backward = self.boundaries().iter().filter(|_| self.takes("pass"));
        let backward = backward.map(move |text| draft(&format!("{text}/pass=backward")));
        let is_small = |draft: &Draft| {
            draft
                .clone()
                .finish()
                .is_ok_and(|case| case.signature().cost.bytes <= MOST_BACKWARD_BYTES)
        };
        let forward = self.boundaries().iter().map(move |text| draft(text));
        remainders.chain(backward.filter(is_small)).chain(forward)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::REMAINDERS;
    use crate::Registry;
    use crate::sampler::SIZES;

    #[test]
    fn some_size_past_a_vector_has_each_remainder() {
        let sizes = SIZES.into_iter().chain(REMAINDERS).filter(|&size| size > 16);
        assert_eq!(BTreeSet::from_iter(sizes.map(|size| size % 16)).len(), 16);
    }

    #[test]
    fn each_is_quick_to_check_and_nearly_all_are_cases() {
        for op in Registry::builtin().iter() {
            let cases = Vec::from_iter(op.boundary_cases().flat_map(|draft| draft.finish()));
            assert!(cases.len() + 1 >= op.boundary_cases().count(), "{}", op.name);
            for case in cases {
                let cost = case.signature().cost;
                assert!(cost.flops < 4e7 && cost.bytes < 5e6, "{}", case.id());
            }
        }
    }
}

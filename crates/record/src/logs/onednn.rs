//! `onednn_verbose,v1,primitive,exec,cpu,KIND,jit:avx2,PASS,src:f32::blocked:ab::f0 ...,ATTRIBUTES,AUXILIARY,SIZES,MILLISECONDS`
//!
//! Older versions lack the first fields, and write `src_f32`.

use etalon_ops::join;

use crate::recording::{Recording, Tally};

struct Primitive<'a> {
    pass: &'a str,
    tensors: &'a str,
    attributes: &'a str,
    auxiliary: &'a str,
    sizes: &'a str,
}

pub(super) fn read(line: &str, recording: &mut Recording) {
    let fields = Vec::from_iter(line.split(',').skip_while(|field| !field.starts_with("exec")));
    let Some(ns) = fields.last().and_then(|ms| ms.parse().ok()).map(|ms: f64| ms * 1e6) else {
        return;
    };
    let tally = Tally { count: 1, ns };
    let [_, _, kind, _, pass, tensors, attributes, auxiliary, sizes, _] = fields[..] else {
        // A partition of the graph interface, whose primitives have lines of their own.
        return;
    };
    let id = Primitive { pass, tensors, attributes, auxiliary, sizes }.id(kind);
    recording.add(&format!("oneDNN's {kind}"), id.map(|id| id.parse()), tally);
}

impl Primitive<'_> {
    /// The dtype and the format tag of a tensor, or of its gradient.
    fn tensor(&self, name: &str) -> Option<(&str, &str)> {
        let own = self
            .tensors
            .split(' ')
            .find_map(|own| own.trim_start_matches("diff_").strip_prefix(name))?;
        let fields = Vec::from_iter(own.get(1..)?.split(':'));
        Some((fields[0], *fields.get(3)?)).filter(|(dtype, _)| *dtype != "undef")
    }

    /// The value after `key:` among the attributes or the auxiliary field.
    fn setting(&self, key: &str) -> Option<&str> {
        let mut words = self.attributes.split(' ').chain(self.auxiliary.split(' '));
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix(':'))
    }

    /// One of the sizes in `g2mb1_ic4oc8_ih9oh5kh3sh2dh0ph1`.
    fn size(&self, key: &str) -> Option<i64> {
        let keys =
            self.sizes.split(|c: char| !c.is_ascii_alphabetic()).filter(|own| !own.is_empty());
        let values = self.sizes.split(|c: char| !c.is_ascii_digit()).filter(|own| !own.is_empty());
        keys.zip(values).find(|(own, _)| *own == key)?.1.parse().ok()
    }

    fn id(&self, kind: &str) -> Option<String> {
        let (dtype, tag) = self.tensor("src").or_else(|| self.tensor("data"))?;
        let dtype = ["f32", "f64", "f16", "bf16"].into_iter().find(|own| *own == dtype)?;
        let (algorithm, shape) = (self.setting("alg").unwrap_or_default(), self.sizes);
        let (op, params) = match kind {
            "matmul" | "gemm_api" => self.product()?,
            "convolution" => {
                let (filters, groups) = (self.size("oc")?, self.size("g").unwrap_or(1));
                let dilation = join([self.size("dh").unwrap_or(0) + 1, self.size("dw")? + 1], "x");
                let own = format!("/filters={filters}/groups={groups}/dilation={dilation}");
                ("conv2d", self.window(tag, true)? + &own + &self.epilogue())
            }
            "inner_product" => {
                let inputs: i64 =
                    ["ic", "id", "ih", "iw"].iter().filter_map(|key| self.size(key)).product();
                let sizes = format!(
                    "/batch={}/inputs={inputs}/outputs={}",
                    self.size("mb")?,
                    self.size("oc")?
                );
                ("dense", sizes + &self.epilogue())
            }
            "pooling" if algorithm == "pooling_max" => ("max_pool", self.window(tag, false)?),
            "pooling" => {
                let counts = algorithm.contains("include");
                ("avg_pool", format!("{}/count_pad={counts}", self.window(tag, false)?))
            }
            "softmax" if !algorithm.contains("log") => {
                ("softmax", format!("/shape={shape}/axis={}", self.setting("axis")?))
            }
            "layer_normalization" => ("layer_norm", format!("/shape={shape}/axis=-1")),
            "eltwise" => (activation(algorithm)?, format!("/shape={shape}")),
            _ => return None,
        };
        let pass = match self.pass {
            "backward_data" if self.tensor("wei").is_some() => "/grad=input",
            "backward_weights" => "/grad=weights",
            other if other.starts_with("backward") => "/pass=backward",
            _ => "",
        };
        Some(format!("{op}/dtype={dtype}{params}{pass}"))
    }

    /// From `2x3x5:2x5x4`.
    fn product(&self) -> Option<(&'static str, String)> {
        let mut shapes = self.sizes.split(':').map(|shape| {
            shape.split('x').map(|size| size.parse().ok()).collect::<Option<Vec<u64>>>()
        });
        let [a, b] = [shapes.next()??, shapes.next()??];
        let ((a_batch, [m, k]), (b_batch, [_, n])) = (a.split_last_chunk()?, b.split_last_chunk()?);
        // A tag lists the axes from the outermost in memory. A blocked one is the library's own repacking.
        let [trans_a, trans_b] = ["src", "wei"].map(|name| {
            let tag = self.tensor(name).unwrap_or_default().1.as_bytes();
            let is_plain = tag.iter().all(u8::is_ascii_lowercase);
            if is_plain && tag.last().is_some_and(|last| usize::from(last - b'a') + 2 == tag.len())
            {
                "t"
            } else {
                "n"
            }
        });
        let sizes = format!("/m={m}/n={n}/k={k}/trans_a={trans_a}/trans_b={trans_b}");
        let batch: u64 = a_batch.iter().zip(b_batch).map(|(a, b)| a.max(b)).product();
        if batch > 1 {
            let shared = if b_batch.iter().all(|&size| size == 1) { "y" } else { "none" };
            return Some(("batch_matmul", format!("{sizes}/batch={batch}/shared={shared}")));
        }
        let leading = ["lda", "ldb", "ldc"]
            .map(|key| self.setting(key).map(|value| format!("/{key}={value}")));
        let beta =
            u8::from(self.setting("attr-post-ops").is_some_and(|ops| ops.starts_with("sum")));
        Some((
            "gemm",
            format!("{sizes}/beta={beta}{}", String::from_iter(leading.into_iter().flatten())),
        ))
    }

    /// The sizes of a convolution or a pooling over one or two axes.
    fn window(&self, tag: &str, has_end: bool) -> Option<String> {
        self.size("id").is_none().then_some(())?;
        let pair = |letter: &str, default| {
            Some([
                self.size(&format!("{letter}h")).unwrap_or(default),
                self.size(&format!("{letter}w"))?,
            ])
        };
        let [size, out, kernel, stride] =
            [pair("i", 1)?, pair("o", 1)?, pair("k", 1)?, pair("s", 1)?];
        let (pad, gap) = (pair("p", 0)?, pair("d", 0).unwrap_or_default());
        // The log has only the padding at the start. The same at the end is usual, where that gives the output's size.
        let end = [0, 1].map(|axis| {
            let least = (out[axis] - 1) * stride[axis] + (kernel[axis] - 1) * (gap[axis] + 1) + 1
                - size[axis]
                - pad[axis];
            if (least..least + stride[axis]).contains(&pad[axis]) {
                pad[axis]
            } else {
                least.max(0)
            }
        });
        let end = if has_end || end != pad {
            format!("/pad_end={}", join(end, "x"))
        } else {
            String::new()
        };
        let layout = if ["abc", "abcd"].contains(&tag) { "nchw" } else { "nhwc" };
        let ([height, width], [kernel, stride, pad]) =
            (size, [kernel, stride, pad].map(|pair| join(pair, "x")));
        Some(format!(
            "/batch={}/channels={}/height={height}/width={width}/kernel={kernel}/stride={stride}/pad={pad}{end}/layout={layout}",
            self.size("mb")?,
            self.size("ic")?
        ))
    }

    /// A forward pass's bias, and those of its post-ops that a layer has.
    fn epilogue(&self) -> String {
        if !self.pass.starts_with("forward") {
            return String::new();
        }
        let ops = || self.setting("attr-post-ops").unwrap_or_default().split('+');
        let residual = ops().any(|op| op.starts_with("sum") || op.starts_with("binary_add"));
        let fused = ops().filter_map(activation).find(|name| ["relu", "gelu"].contains(name));
        let weights = if self.pass == "forward_inference" { "constant" } else { "variable" };
        let bias = self.tensor("bia").is_some();
        format!(
            "/bias={bias}/residual={residual}/activation={}/weights={weights}",
            fused.unwrap_or("none")
        )
    }
}

fn activation(algorithm: &str) -> Option<&'static str> {
    let names = [("relu", "relu"), ("gelu", "gelu"), ("tanh", "tanh"), ("logistic", "sigmoid")];
    let own = algorithm.strip_prefix("eltwise_")?;
    names.into_iter().find(|(theirs, _)| own.starts_with(theirs)).map(|(_, ours)| ours)
}

//! Each path's kernel against the recipe in f64, with AVX-512's on a model of its instructions.

use etalon_core::{Backend, BufferId, Options};
use etalon_ops::Case;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::fast::simd::model::Model;
use crate::fast::simd::{Simd, Words8};

/// The image is mostly at the top of its range. The weights are of either sign, up to `most` in size.
fn assert_exact(id: &str, most: i32) {
    let case: Case = id.parse().unwrap();
    let (mut random, mut buffers) =
        (TestRng::deterministic_rng(RngAlgorithm::ChaCha), Buffers::default());
    let tensors = case.signature().tensors.iter().enumerate();
    let operands = Vec::from_iter(tensors.map(|(index, tensor)| tensor.placed(BufferId(index), 0)));
    for operand in &operands {
        let mut buffer = HostBuffer::new(operand.span().end * operand.dtype.size()).unwrap();
        buffer.elements_mut::<i8>().fill_with(|| match (&*operand.name, random.next_u32()) {
            ("w", bits) => ((bits >> 1) as i32 % (2 * most + 1) - most).min(127) as i8,
            ("x", bits) if bits % 16 > 0 => 127,
            (_, bits) => (bits >> 8) as i8,
        });
        buffers.insert(buffer);
    }
    let z = operands.last().unwrap().buffer;
    let step = Step::new(case.op().name, case.signature().attributes.clone(), operands);
    let open =
        |simd: &str| Cpu::open(&Options::new([("threads", "3"), ("l2_kib", "16"), ("simd", simd)]));
    let best = Simd::best().to_string();
    let [mut plain, mut cpu] = ["portable", &best].map(|simd| open(simd).unwrap());
    if cpu.simd.is_portable() {
        return;
    }
    plain.prepare(&step, &buffers).unwrap()(&mut plain, &mut buffers);
    let expected = buffers.get(z).elements::<i32>().to_vec();
    assert!(expected.iter().any(|sum| *sum != 0));
    let kernels = [
        cpu.simd.on_words(tile::BestKernel).unwrap(),
        tile::kernel::<Words8>(),
        tile::kernel::<Model<16, false, false>>(),
        tile::kernel::<Model<16, true, false>>(),
    ];
    for (path, kernel) in kernels.into_iter().enumerate() {
        buffers.get_mut(z).elements_mut::<i32>().fill(0);
        // SAFETY: the processor has `F32x8`, and a model needs nothing.
        unsafe { prepare_with(kernel, &mut cpu, &step, &buffers) }.unwrap()(&mut cpu, &mut buffers);
        assert!(
            buffers.get(z).elements::<i32>() == expected,
            "{id} on path {path}, with weights up to {most}"
        );
    }
}

#[test]
fn no_sum_saturates_whether_words_are_doubled_single_or_split() {
    for most in [32, 33, 40, 64, 65, 70, 128] {
        assert_exact("qdense/out=i32/rows=9/inputs=203/outputs=70/weights=constant", most);
    }
}

#[test]
fn each_kind_of_product_is_exact() {
    for id in [
        "qconv2d/channels=3/size=17/filters=67/kernel=7/pad=3/stride=2/asymmetric=true",
        "qconv2d/batch=2/channels=6/size=15/filters=4/kernel=3x2/dilation=2/groups=2/layout=nhwc",
        "qconv2d/channels=19/size=5/filters=19/kernel=3/pad=1/depthwise=true/asymmetric=true",
        "qmatmul/batch=3/m=7/n=65/k=18/asymmetric=true",
    ] {
        assert_exact(&format!("{id}/out=i32"), 70);
    }
}

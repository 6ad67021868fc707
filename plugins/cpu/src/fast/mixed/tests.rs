//! Every path's kernels against the plain triple loop, with AVX-512's on a model of its instructions.

use std::ptr::NonNull;

use etalon_core::{Backend, BufferId, Dtype, Options};
use etalon_ops::Case;
use half::{bf16, f16};
use nix::sys::mman::{ProtFlags, mprotect};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::choice::kernels;
use super::*;
use crate::fast::simd::Words8;
use crate::fast::simd::model::Model;

const PAGE: usize = 4096;

type Plain = Model<16, false, false>;
type Vnni = Model<16, true, false>;
const PATHS: [(&str, Kernels); 3] = [
    ("eight lanes", kernels::<Words8, Words8, Words8>),
    ("a model of avx512", kernels::<Plain, Plain, Plain>),
    ("a model of avx512bf16", kernels::<Plain, Vnni, Model<16, true, true>>),
];

/// Fills one element. With `extreme`, all bytes of codes are that, and the rows of activations are all 127 or all -127.
fn fill(
    operand: &Operand,
    at: usize,
    extreme: Option<u8>,
    random: &mut TestRng,
    element: &mut [u8],
) {
    random.fill_bytes(element);
    if let Some(byte) = extreme {
        element.fill(byte);
    }
    let bits = random.next_u32();
    // With 127 in every 32, the activations lose nothing in 8 bits.
    let whole = match extreme {
        Some(_) if operand.name == "x" => [127.0, -127.0][at / operand.shape[1] % 2],
        None if operand.name == "x" && at % 32 == 5 => 127.0,
        None if operand.name == "x" => (bits % 255) as f32 - 127.0,
        _ => (bits % 7) as f32 - 3.0,
    };
    match (operand.dtype, operand.dtype.block()) {
        (_, Some(layout)) => {
            layout.scale.set(element, [0.5, 1.0, 2.0][bits as usize % 3]);
            layout.min_scale.inspect(|field| field.set(element, 0.25));
        }
        (Dtype::F16, _) => element.copy_from_slice(&f16::from_f32(whole).to_ne_bytes()),
        (Dtype::BF16, _) => element.copy_from_slice(&bf16::from_f32(whole).to_ne_bytes()),
        (Dtype::F32, _) => element.copy_from_slice(&whole.to_ne_bytes()),
        (Dtype::I32, _) => element.copy_from_slice(&(whole as i32).to_ne_bytes()),
        _ => {}
    }
}

/// The numbers of an operand, in row-major order.
fn values(operand: &Operand, buffers: &Buffers<HostBuffer>) -> Vec<f64> {
    let (format, start) = (operand.dtype.format(), buffers.get(operand.buffer).elements::<u8>());
    let mut all = vec![0.0; operand.count() * format.numbers()];
    for (at, to) in operand.positions().zip(all.chunks_mut(format.numbers())) {
        format.decode(&start[at * format.size..][..format.size], to);
    }
    all
}

/// A row-major `gemm` with alpha = 1 and beta = 1, or a `dense` with a bias. Each operand ends at a guard page.
fn assert_right(id: &str, extreme: Option<u8>, threads: &str) {
    let (case, mut random) =
        (id.parse::<Case>().unwrap(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let mut cpu = Cpu::open(&Options::new([("threads", threads), ("l2_kib", "64")])).unwrap();
    let mut buffers = Buffers::default();
    let operands =
        Vec::from_iter(case.signature().tensors.iter().enumerate().map(|(index, tensor)| {
            let (mut operand, size) = (tensor.placed(BufferId(index), 0), tensor.dtype.size());
            let room = (operand.span().end * size).next_multiple_of(PAGE * size);
            let mut buffer = HostBuffer::new(room + PAGE).unwrap();
            operand.offset += room / size - operand.span().end;
            for (number, at) in operand.positions().enumerate() {
                fill(
                    &operand,
                    number,
                    extreme,
                    &mut random,
                    &mut buffer.elements_mut()[at * size..][..size],
                );
            }
            let guard = NonNull::new(buffer.start().wrapping_add(room).cast()).unwrap();
            // SAFETY: the page is the buffer's last, and the operand ends before it.
            unsafe { mprotect(guard, PAGE, ProtFlags::PROT_NONE) }.unwrap();
            buffers.insert(buffer);
            operand
        }));
    let output = operands.last().unwrap();
    let turned = |operand: &Operand, is_turned| {
        if is_turned { operand.transposed() } else { operand.clone() }
    };
    let a = values(&turned(&operands[0], id.contains("trans_a=t")), &buffers);
    let b = values(
        &turned(&operands[1], id.starts_with("gemm") && !id.contains("trans_b=t")),
        &buffers,
    );
    let (added, k) = (values(&operands[2], &buffers), a.len() / output.shape[0]);
    let pairs = a.chunks(k).flat_map(|row| b.chunks(k).map(move |column| (row, column)));
    let expected =
        Vec::from_iter(pairs.zip(added.iter().cycle()).map(|((row, column), &added)| {
            let terms = row.iter().zip(column).map(|(a, b)| a * b);
            terms.fold((added, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        }));
    let bytes = output.span().start * output.dtype.size()..output.span().end * output.dtype.size();
    let before = buffers.get(output.buffer).elements::<u8>()[bytes.clone()].to_vec();

    let step = Step::new(case.op().name, case.signature().attributes.clone(), operands.clone());
    for (path, kernels) in PATHS.into_iter().filter(|_| !cpu.simd.is_portable()).collect::<Vec<_>>()
    {
        buffers.get_mut(output.buffer).elements_mut()[bytes.clone()].copy_from_slice(&before);
        // SAFETY: the processor has `F32x8`, and a model needs nothing.
        let mut call =
            unsafe { prepare_with(kernels, &mut cpu, &step, &buffers) }.unwrap().unwrap();
        call(&mut cpu, &mut buffers);
        for (at, (found, &(sum, size))) in
            values(output, &buffers).into_iter().zip(&expected).enumerate()
        {
            // Sums of blocks outgrow the integers of f32. All others are exact.
            let bound = if operands[1].dtype.block().is_some() { 2e-6 * size } else { 0.0 };
            let rounded = output.dtype.float().map_or(sum, |float| float.round(sum));
            assert!(
                (found - rounded).abs() <= bound,
                "{id} on {path}: element {at} is {found}, not {rounded}"
            );
        }
    }
}

#[test]
fn every_method_is_exact_in_each_dtype_and_layout() {
    let sizes = [
        [1, 1, 1],
        [1, 150, 131],
        [2, 70, 67],
        [3, 17, 201],
        [4, 65, 1101],
        [7, 13, 700],
        [37, 70, 33],
        [53, 3, 130],
        [70, 67, 5],
        [5, 6, 4201],
    ];
    for dtype in ["f16", "bf16", "bf16/out=f32", "i8"] {
        for (index, [m, n, k]) in sizes.into_iter().enumerate() {
            for layout in ["", "/trans_a=t", "/trans_b=t", "/trans_a=t/trans_b=t"] {
                assert_right(
                    &format!("gemm/dtype={dtype}/m={m}/n={n}/k={k}/beta=1{layout}"),
                    None,
                    ["1", "3"][index % 2],
                );
            }
        }
    }
}

#[test]
fn no_product_of_i8_saturates() {
    for (byte, sizes) in [0x80, 0x7F]
        .into_iter()
        .flat_map(|byte| ["m=1", "m=1/trans_b=t", "m=40"].map(|own| (byte, own)))
    {
        assert_right(&format!("gemm/dtype=i8/{sizes}/n=64/k=300/beta=1"), Some(byte), "1");
    }
}

#[test]
fn every_format_of_weights_is_right_in_whole_and_partial_tiles() {
    for format in ["f16", "bf16", "q8_0", "q4_0", "q5_0", "mxfp4", "q4_k", "q5_k", "q6_k"] {
        for ([rows, inputs, outputs], threads) in
            [([1, 4352, 33], "1"), ([7, 256, 70], "3"), ([53, 768, 17], "3"), ([4, 3584, 5], "1")]
        {
            assert_right(
                &format!(
                    "dense/format={format}/rows={rows}/inputs={inputs}/outputs={outputs}/bias=true"
                ),
                None,
                threads,
            );
        }
    }
}

/// These bytes are the least and the greatest codes of each format, among them `q8_0`'s -128.
#[test]
fn no_run_of_a_block_format_overflows_16_bits() {
    for format in ["q8_0", "q4_0", "q5_0", "mxfp4", "q4_k", "q5_k", "q6_k"] {
        for byte in [0x00, 0x77, 0x7F, 0x80, 0xFF] {
            assert_right(
                &format!("dense/format={format}/rows=5/inputs=256/outputs=2/bias=true"),
                Some(byte),
                "1",
            );
        }
    }
}

//! Calls `cpu` on a file of case ids, on every path, and then on an operand that is too short.
//!
//! Each operand lies against a page that cannot be touched, first with its start and then with its end.
//! So a stray read ends the process too, which no guard band shows.
//!
//! It is a program of the release build, so that it runs the kernels as users get them, and they are compiled once.

use std::ptr::NonNull;
use std::{env, fs};

use etalon_core::{Backend, BufferId, Buffers, HostBuffer, Options, Status, Step};
use etalon_cpu::Cpu;
use etalon_ops::Case;
use nix::sys::mman::{ProtFlags, mprotect};

/// A multiple of every size of page.
const FENCE: usize = 64 << 10;

/// `missing` is how many of each operand's last bytes are behind the fence.
fn call(cpu: &mut Cpu, case: &Case, at_the_end: bool, missing: usize) {
    let mut buffers = Buffers::default();
    let tensors = case.signature().tensors.iter().enumerate();
    let operands = Vec::from_iter(tensors.map(|(index, tensor)| {
        let (mut operand, size) = (tensor.placed(BufferId(index), 0), tensor.dtype.size());
        let (span, room) =
            (operand.span(), ((operand.span().len() + 1) * size).next_multiple_of(FENCE));
        let buffer = HostBuffer::new(room + 2 * FENCE).unwrap();
        for start in [0, FENCE + room] {
            let fence = NonNull::new(buffer.start().wrapping_add(start).cast()).unwrap();
            // SAFETY: the pages are of this buffer, and no operand is to reach them.
            unsafe { mprotect(fence, FENCE, ProtFlags::PROT_NONE) }.unwrap();
        }
        let first = if at_the_end {
            (FENCE + room + missing) / size - span.len()
        } else {
            FENCE.div_ceil(size)
        };
        operand.offset = operand.offset - span.start + first;
        buffers.insert(buffer);
        operand
    }));
    let step = Step::new(case.op().name, case.signature().attributes.clone(), operands);
    let mut prepared = cpu.prepare(&step, &buffers).unwrap();
    cpu.run(&mut prepared, &mut buffers).unwrap();
}

fn main() {
    let ids = fs::read_to_string(env::args_os().nth(1).expect("a file of case ids")).unwrap();
    let cases: Vec<Case> = ids.lines().map(|id| id.parse().unwrap()).collect();
    for simd in ["avx512bf16", "avx512vnni", "avx512", "avx2", "portable"] {
        let open = |threads, l2_kib| {
            Cpu::open(&Options::new([("simd", simd), ("threads", threads), ("l2_kib", l2_kib)]))
        };
        let mut backends = match open("1", "2048") {
            Err(error) if error.status == Status::UNAVAILABLE => continue,
            one => [one.unwrap(), open("2", "32").unwrap()],
        };
        // The extensions change only products in low precision.
        let is_changed = |case: &&Case| {
            !["avx512bf16", "avx512vnni"].contains(&simd)
                || case.signature().tensors.iter().any(|own| own.dtype.is_low_precision())
        };
        for (number, case) in cases.iter().filter(is_changed).enumerate() {
            println!("{simd} {}", case.id());
            call(&mut backends[number % 2], case, true, 0);
            call(&mut backends[1 - number % 2], case, false, 0);
        }
    }
    println!("the overrun on purpose");
    call(&mut Cpu::open(&Options::default()).unwrap(), &"sum/shape=100".parse().unwrap(), true, 4);
}

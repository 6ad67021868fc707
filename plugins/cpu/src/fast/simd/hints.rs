//! Hints to the processor and to the compiler, on any path.

use std::arch::asm;

/// The bytes of a cache line.
pub const LINE_BYTES: usize = 64;

/// Prefetches the lines of so many bytes into the first-level cache, or else the second. Any address will do.
#[inline(always)]
pub fn prefetch<const NEAREST: bool>(first: *const impl Sized, bytes: usize) {
    for line in 0..bytes.div_ceil(LINE_BYTES) {
        super::arch::prefetch_line::<NEAREST>(first.cast::<i8>().wrapping_add(line * LINE_BYTES));
    }
}

/// Hides where a pointer came from, and keeps loads on their own side. Otherwise the compiler moves
/// the loads of all unrolled terms to the front, and has to spill the sums to make room.
#[inline(always)]
pub fn opaque<T>(mut pointer: *const T) -> *const T {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) pointer, options(nostack, preserves_flags)) };
    pointer
}

/// The same for an offset. Otherwise the compiler gives each unrolled term pointers of its own, and has to spill them.
#[inline(always)]
pub fn opaque_offset(offset: isize) -> isize {
    opaque(std::ptr::without_provenance::<u8>(offset.cast_unsigned())).addr().cast_signed()
}

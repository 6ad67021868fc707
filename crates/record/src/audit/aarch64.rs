//! Passes any call on unchanged, under Arm's AAPCS64, between `before` and `after`.

use std::arch::naked_asm;
use std::mem::offset_of;

use super::observe::{Frame, Wrapped, after, before};

pub(super) const INTEGER_REGISTERS: usize = 8;
/// The most words of a caller's stack that are passed on. LAPACK's longest lists have 40 arguments in all.
pub(super) const STACK_WORDS: usize = 40;
pub(super) const STUB_BYTES: usize = 24;

/// `bti c; ldr x16, wrapped; ldr x17, [x16]; br x17`, and then that address. No argument is passed in x16 or x17.
pub(super) fn write_stub(stub: &mut [u8], wrapped: usize) {
    let code = [0xd503_245f_u32, 0x5800_0070, 0xf940_0211, 0xd61f_0220].map(u32::to_le_bytes);
    stub.copy_from_slice(&[code.as_flattened(), &wrapped.to_le_bytes()].concat());
}

/// Where the frame begins, above the copies of the arguments on the stack.
const FRAME: usize = 8 * STACK_WORDS;

/// # Safety
/// Only a stub may jump here.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn thunk() {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "sub sp, sp, #{bytes}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "str x\\n, [sp, #{integers} + 8 * \\n]",
        "str d\\n, [sp, #{reals} + 8 * \\n]",
        ".endr",
        "str x16, [sp, #{wrapped}]",
        "add x9, x29, #16",
        "str x9, [sp, #{stack}]",
        "str x30, [sp, #{caller}]",
        "add x0, sp, #{frame}",
        "bl {before}",
        "ldr x16, [sp, #{wrapped}]",
        "and w11, w0, #1",
        "ldr x9, [x16, #{stack_words}]",
        "add x10, x29, #16",
        "2:",
        "subs x9, x9, #1",
        "ldr x12, [x10, x9, lsl #3]",
        "str x12, [sp, x9, lsl #3]",
        "b.ne 2b",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr x\\n, [sp, #{integers} + 8 * \\n]",
        "ldr d\\n, [sp, #{reals} + 8 * \\n]",
        ".endr",
        "ldr x17, [x16, #{target}]",
        "cbnz w11, 3f",
        ".cfi_remember_state",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        "br x17",
        ".cfi_restore_state",
        "3:",
        "blr x17",
        // Whatever it may have returned.
        "stp x0, x1, [sp]",
        "stp q0, q1, [sp, #16]",
        "add x0, sp, #{frame}",
        "bl {after}",
        "ldp x0, x1, [sp]",
        "ldp q0, q1, [sp, #16]",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
        bytes = const (FRAME + size_of::<Frame>()).next_multiple_of(16),
        frame = const FRAME,
        integers = const FRAME + offset_of!(Frame, integers),
        reals = const FRAME + offset_of!(Frame, reals),
        wrapped = const FRAME + offset_of!(Frame, wrapped),
        stack = const FRAME + offset_of!(Frame, stack),
        caller = const FRAME + offset_of!(Frame, caller),
        target = const offset_of!(Wrapped, target),
        stack_words = const offset_of!(Wrapped, stack_words),
        before = sym before,
        after = sym after,
    )
}

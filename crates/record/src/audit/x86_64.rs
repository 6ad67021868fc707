//! Passes any call on unchanged, under the System V ABI, between `before` and `after`.

use std::arch::naked_asm;
use std::mem::offset_of;

use super::observe::{Frame, Wrapped, after, before};

pub(super) const INTEGER_REGISTERS: usize = 6;
/// The most words of a caller's stack that are passed on. LAPACK's longest lists have 40 arguments in all.
pub(super) const STACK_WORDS: usize = 40;
pub(super) const STUB_BYTES: usize = 32;

/// `endbr64; mov r11, wrapped; jmp [r11]`. No argument is passed in r11.
pub(super) fn write_stub(stub: &mut [u8], wrapped: usize) {
    let code =
        [&[0xf3, 0x0f, 0x1e, 0xfa, 0x49, 0xbb][..], &wrapped.to_le_bytes(), &[0x41, 0xff, 0x23]]
            .concat();
    stub[..code.len()].copy_from_slice(&code);
}

/// Where the frame begins, above the copies of the arguments on the stack.
const FRAME: usize = 8 * STACK_WORDS;

/// # Safety
/// Only a stub may jump here.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn thunk() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {bytes}",
        ".set .Lslot, {integers}",
        // rax counts the reals of a variadic call.
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "mov [rsp + .Lslot], \\register",
        ".set .Lslot, .Lslot + 8",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq [rsp + {reals} + 8 * \\n], xmm\\n",
        ".endr",
        "mov [rsp + {wrapped}], r11",
        "lea rax, [rbp + 16]",
        "mov [rsp + {stack}], rax",
        "mov rax, [rbp + 8]",
        "mov [rsp + {caller}], rax",
        "lea rdi, [rsp + {frame}]",
        "call {before}",
        "mov r11, [rsp + {wrapped}]",
        "movzx r10d, al",
        "mov rcx, [r11 + {stack_words}]",
        "2:",
        "movups xmm0, [rbp + 8 * rcx]",
        "movups [rsp + 8 * rcx - 16], xmm0",
        "sub rcx, 2",
        "jnz 2b",
        ".set .Lslot, {integers}",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "mov \\register, [rsp + .Lslot]",
        ".set .Lslot, .Lslot + 8",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\n, [rsp + {reals} + 8 * \\n]",
        ".endr",
        "test r10d, r10d",
        "jnz 3f",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "jmp [r11 + {target}]",
        ".cfi_restore_state",
        "3:",
        "call [r11 + {target}]",
        // Whatever it may have returned.
        "mov [rsp], rax",
        "mov [rsp + 8], rdx",
        "movaps [rsp + 16], xmm0",
        "movaps [rsp + 32], xmm1",
        "lea rdi, [rsp + {frame}]",
        "call {after}",
        "mov rax, [rsp]",
        "mov rdx, [rsp + 8]",
        "movaps xmm0, [rsp + 16]",
        "movaps xmm1, [rsp + 32]",
        "leave",
        ".cfi_def_cfa rsp, 8",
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

//! `neg` of contiguous f32, on the tables as they were first published. It hands over the layout of each.
#![allow(unsafe_op_in_unsafe_fn, reason = "each entry relies on the contract of its table")]

#[allow(dead_code, reason = "it is a whole copy")]
mod abi;

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use abi_stable::StableAbi;

use crate::abi::{Core1, Dtype, Model1, Reply, Setting, Status, Step, Timer1, Trace1};

type Handle = *mut c_void;

unsafe extern "C" {
    fn malloc(bytes: usize) -> Handle;
    fn free(memory: Handle);
}

/// x, z and their count.
type Negation = (*const f32, *mut f32, usize);

unsafe extern "C" fn describe(reply: *const Reply) -> Status {
    ((*reply).backend)(
        reply,
        c"frozen-rust".as_ptr(),
        c"1".as_ptr(),
        c"neg, on the first tables".as_ptr(),
    );
    Status::OK
}

unsafe extern "C" fn devices(_: *const c_char, reply: *const Reply) -> Status {
    ((*reply).device)(reply, c"host".as_ptr(), abi::DeviceKind::CPU, 0);
    Status::OK
}

extern "C" fn open(
    _: *const c_char,
    _: *const Setting,
    _: usize,
    _: *mut Handle,
    _: *const Reply,
) -> Status {
    Status::OK
}

unsafe extern "C" fn alloc(
    _: Handle,
    bytes: usize,
    buffer: *mut Handle,
    _: *const Reply,
) -> Status {
    *buffer = malloc(bytes);
    if (*buffer).is_null() { Status::OUT_OF_MEMORY } else { Status::OK }
}

unsafe extern "C" fn write(
    _: Handle,
    buffer: Handle,
    offset: usize,
    data: *const c_void,
    bytes: usize,
    _: *const Reply,
) -> Status {
    buffer.byte_add(offset).copy_from(data, bytes);
    Status::OK
}

unsafe extern "C" fn read(
    _: Handle,
    buffer: Handle,
    offset: usize,
    data: Handle,
    bytes: usize,
    _: *const Reply,
) -> Status {
    buffer.byte_add(offset).copy_to(data, bytes);
    Status::OK
}

unsafe extern "C" fn prepare(
    _: Handle,
    step: *const Step,
    count: usize,
    prepared: *mut Handle,
    _: *mut usize,
    reply: *const Reply,
) -> Status {
    let operands = std::slice::from_raw_parts((*step).operands, (*step).operand_count);
    match operands {
        [x, z]
            if count == 1
                && CStr::from_ptr((*step).op) == c"neg"
                && x.dtype == Dtype::F32
                && x.rank == 1
                && *x.strides == 1 =>
        {
            let [from, to] = [x, z].map(|tensor| tensor.buffer.cast::<f32>().add(tensor.offset));
            *prepared = malloc(size_of::<Negation>());
            (*prepared).cast::<Negation>().write((from, to, *x.shape));
            Status::OK
        }
        _ => ((*reply).fail)(reply, Status::UNSUPPORTED, c"only neg of a vector".as_ptr()),
    }
}

unsafe extern "C" fn enqueue(_: Handle, prepared: Handle, repeat: u64, _: *const Reply) -> Status {
    let (x, z, count) = *prepared.cast::<Negation>();
    for _ in 0..repeat {
        (0..count).for_each(|at| z.add(at).write_volatile(-*x.add(at)));
    }
    Status::OK
}

extern "C" fn nothing(_: Handle, _: *const Reply) -> Status {
    Status::OK
}

unsafe extern "C" fn release(_: Handle, handle: Handle, _: *const Reply) -> Status {
    free(handle);
    Status::OK
}

static CORE: Core1 = Core1 {
    describe: Some(describe),
    devices: Some(devices),
    open: Some(open),
    alloc: Some(alloc),
    write: Some(write),
    read: Some(read),
    prepare: Some(prepare),
    enqueue: Some(enqueue),
    sync: Some(nothing),
    release: Some(release),
    free: Some(release),
    close: Some(nothing),
};

#[unsafe(no_mangle)]
unsafe extern "C" fn etalon_query(name: *const c_char) -> *const c_void {
    let layout = match CStr::from_ptr(name).to_bytes() {
        b"core.1" => return ptr::from_ref(&CORE).cast(),
        b"layout.core.1" => Core1::LAYOUT,
        b"layout.timer.1" => Timer1::LAYOUT,
        b"layout.trace.1" => Trace1::LAYOUT,
        b"layout.model.1" => Model1::LAYOUT,
        _ => return ptr::null(),
    };
    ptr::from_ref(layout).cast()
}

//! The tables of the first release, without their comments.

use std::ffi::{CStr, c_char, c_void};

use abi_stable::StableAbi;
pub const QUERY_SYMBOL: &CStr = c"etalon_query";
pub const CORE_1: &CStr = c"core.1";
pub const TIMER_1: &CStr = c"timer.1";
pub const TRACE_1: &CStr = c"trace.1";
pub const MODEL_1: &CStr = c"model.1";
pub const NO_DEVICE: i32 = -1;
pub const LAYOUT_PREFIX: &str = "layout.";
pub type Query = unsafe extern "C" fn(name: *const c_char) -> *const c_void;
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Status(pub u32);

impl Status {
    pub const OK: Status = Status(0);
    pub const ERROR: Status = Status(1);
    pub const UNSUPPORTED: Status = Status(2);
    pub const UNAVAILABLE: Status = Status(3);
    pub const BAD_OPTION: Status = Status(4);
    pub const OUT_OF_MEMORY: Status = Status(5);
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
pub struct Dtype(pub u32);

impl Dtype {
    pub const F32: Dtype = Dtype(1);
    pub const F64: Dtype = Dtype(2);
    pub const C32: Dtype = Dtype(3);
    pub const C64: Dtype = Dtype(4);
    pub const I32: Dtype = Dtype(5);
    pub const I64: Dtype = Dtype(6);
    pub const BOOL: Dtype = Dtype(7);
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Flags(pub u32);

impl Flags {
    pub const READ: Flags = Flags(1);
    pub const WRITE: Flags = Flags(2);
    pub const CONSTANT: Flags = Flags(4);
    pub const INTERNAL: Flags = Flags(8);
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct DeviceKind(pub u32);

impl DeviceKind {
    pub const CPU: DeviceKind = DeviceKind(1);
    pub const GPU: DeviceKind = DeviceKind(2);
    pub const OTHER: DeviceKind = DeviceKind(3);
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct ValueKind(pub u32);

impl ValueKind {
    pub const INTS: ValueKind = ValueKind(1);
    pub const REALS: ValueKind = ValueKind(2);
    pub const TEXT: ValueKind = ValueKind(3);
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Setting {
    pub key: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Attribute {
    pub name: *const c_char,
    pub kind: ValueKind,
    pub count: usize,
    pub ints: *const i64,
    pub reals: *const f64,
    pub text: *const c_char,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Tensor {
    pub name: *const c_char,
    pub buffer: *mut c_void,
    pub dtype: Dtype,
    pub flags: Flags,
    pub rank: usize,
    pub shape: *const usize,
    pub strides: *const isize,
    pub offset: usize,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Step {
    pub op: *const c_char,
    pub attribute_count: usize,
    pub attributes: *const Attribute,
    pub operand_count: usize,
    pub operands: *const Tensor,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Reply {
    pub context: *mut c_void,
    pub backend: unsafe extern "C" fn(
        reply: *const Reply,
        name: *const c_char,
        version: *const c_char,
        about: *const c_char,
    ),
    pub device: unsafe extern "C" fn(
        reply: *const Reply,
        name: *const c_char,
        kind: DeviceKind,
        memory_bytes: u64,
    ),
    pub fact: unsafe extern "C" fn(reply: *const Reply, key: *const c_char, value: *const c_char),
    pub fail:
        unsafe extern "C" fn(reply: *const Reply, status: Status, reason: *const c_char) -> Status,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Core1 {
    pub describe: Option<unsafe extern "C" fn(reply: *const Reply) -> Status>,
    pub devices:
        Option<unsafe extern "C" fn(backend: *const c_char, reply: *const Reply) -> Status>,
    pub open: Option<
        unsafe extern "C" fn(
            backend: *const c_char,
            options: *const Setting,
            option_count: usize,
            session: *mut *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    pub alloc: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            bytes: usize,
            buffer: *mut *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    pub write: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            buffer: *mut c_void,
            offset: usize,
            data: *const c_void,
            bytes: usize,
            reply: *const Reply,
        ) -> Status,
    >,
    pub read: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            buffer: *mut c_void,
            offset: usize,
            data: *mut c_void,
            bytes: usize,
            reply: *const Reply,
        ) -> Status,
    >,
    pub prepare: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            steps: *const Step,
            step_count: usize,
            prepared: *mut *mut c_void,
            failed_step: *mut usize,
            reply: *const Reply,
        ) -> Status,
    >,
    pub enqueue: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            prepared: *mut c_void,
            repeat: u64,
            reply: *const Reply,
        ) -> Status,
    >,
    pub sync: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    pub release: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            prepared: *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    pub free: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            buffer: *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    pub close: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Timer1 {
    pub start: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    pub stop: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    pub elapsed: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            nanoseconds: *mut u64,
            reply: *const Reply,
        ) -> Status,
    >,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Tracer {
    pub context: *mut c_void,
    pub begin: unsafe extern "C" fn(
        tracer: *const Tracer,
        device: i32,
        function: *const c_char,
        arguments: *const c_char,
    ),
    pub end: unsafe extern "C" fn(tracer: *const Tracer, status: *const c_char),
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Trace1 {
    pub set: Option<unsafe extern "C" fn(tracer: *const Tracer)>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Dimension {
    pub name: *const c_char,
    pub size: usize,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ModelTensor {
    pub name: *const c_char,
    pub element: i32,
    pub rank: usize,
    pub shape: *const usize,
    pub data: *const c_void,
    pub bytes: usize,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct NodeCall {
    pub name: *const c_char,
    pub kind: *const c_char,
    pub run: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub bytes: u64,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ModelSink {
    pub context: *mut c_void,
    pub tensor: unsafe extern "C" fn(sink: *const ModelSink, tensor: *const ModelTensor),
    pub call: unsafe extern "C" fn(sink: *const ModelSink, call: *const NodeCall),
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Model1 {
    pub load: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            path: *const c_char,
            dimensions: *const Dimension,
            dimension_count: usize,
            traced: u32,
            model: *mut *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    pub feed: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            input: *const ModelTensor,
            reply: *const Reply,
        ) -> Status,
    >,
    pub run: Option<unsafe extern "C" fn(model: *mut c_void, reply: *const Reply) -> Status>,
    pub fetch: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            name: *const c_char,
            sink: *const ModelSink,
            reply: *const Reply,
        ) -> Status,
    >,
    pub profile: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            sink: *const ModelSink,
            reply: *const Reply,
        ) -> Status,
    >,
    pub unload: Option<unsafe extern "C" fn(model: *mut c_void, reply: *const Reply) -> Status>,
}

//! The C tables. `include/etalon.h` is generated from this file.
//!
//! A published table never changes, nor does any type that it names; a new ability is a new table.
//! The layout check also compares the names of fields and parameters, so those are fixed too.

use std::ffi::{CStr, c_char, c_void};

use abi_stable::StableAbi;

/// The one symbol that a plugin exports.
pub const QUERY_SYMBOL: &CStr = c"etalon_query";
/// The query for [`Core1`].
pub const CORE_1: &CStr = c"core.1";
/// The query for [`Timer1`].
pub const TIMER_1: &CStr = c"timer.1";
/// The query for [`Trace1`].
pub const TRACE_1: &CStr = c"trace.1";
/// The query for [`Model1`].
pub const MODEL_1: &CStr = c"model.1";
/// The query for [`Support1`].
pub const SUPPORT_1: &CStr = c"support.1";
/// The query for [`Convolution1`].
pub const CONVOLUTION_1: &CStr = c"convolution.1";
/// What a [`Tracer`] takes for a call that is on no device.
pub const NO_DEVICE: i32 = -1;
/// Put before a table's name, queries its `abi_stable` 0.11 `TypeLayout`.
pub const LAYOUT_PREFIX: &str = "layout.";

/// The type of `etalon_query`: the table of that name, or null.
pub type Query = unsafe extern "C" fn(name: *const c_char) -> *const c_void;

/// How a call ended. The host takes any value that it does not know as an error.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Status(pub u32);

impl Status {
    /// The call did what was asked.
    pub const OK: Status = Status(0);
    /// The call failed.
    pub const ERROR: Status = Status(1);
    /// The backend does not implement this op, dtype, operand or attribute.
    pub const UNSUPPORTED: Status = Status(2);
    /// The backend cannot run on this machine: no driver, library or device.
    pub const UNAVAILABLE: Status = Status(3);
    /// An option is unknown, or its value is malformed.
    pub const BAD_OPTION: Status = Status(4);
    /// The device has too little memory.
    pub const OUT_OF_MEMORY: Status = Status(5);
}

/// The type of a tensor's elements. More will come: answer "unsupported" to any other.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Dtype(pub u32);

impl Dtype {
    /// IEEE 754 binary32.
    pub const F32: Dtype = Dtype(1);
    /// IEEE 754 binary64.
    pub const F64: Dtype = Dtype(2);
    /// Two binary32 values, the real part first.
    pub const C32: Dtype = Dtype(3);
    /// Two binary64 values, the real part first.
    pub const C64: Dtype = Dtype(4);
    /// A signed 32-bit integer.
    pub const I32: Dtype = Dtype(5);
    /// A signed 64-bit integer.
    pub const I64: Dtype = Dtype(6);
    /// One byte, 0 or 1.
    pub const BOOL: Dtype = Dtype(7);
    /// IEEE 754 binary16.
    pub const F16: Dtype = Dtype(8);
    /// bfloat16: the upper half of a binary32.
    pub const BF16: Dtype = Dtype(9);
    /// A signed 8-bit integer.
    pub const I8: Dtype = Dtype(10);
    /// ggml's `block_q8_0`: 32 weights in 34 bytes. In this and the other block formats, an element is a whole block,
    /// so a tensor's last axis, its strides and its offset count blocks.
    pub const Q8_0: Dtype = Dtype(11);
    /// ggml's `block_q4_0`: 32 weights in 18 bytes.
    pub const Q4_0: Dtype = Dtype(12);
    /// ggml's `block_q5_0`: 32 weights in 22 bytes.
    pub const Q5_0: Dtype = Dtype(13);
    /// ggml's `block_q4_K`: 256 weights in 144 bytes.
    pub const Q4_K: Dtype = Dtype(14);
    /// ggml's `block_q5_K`: 256 weights in 176 bytes.
    pub const Q5_K: Dtype = Dtype(15);
    /// ggml's `block_q6_K`: 256 weights in 210 bytes.
    pub const Q6_K: Dtype = Dtype(16);
    /// ggml's `block_mxfp4`: 32 weights in 17 bytes.
    pub const MXFP4: Dtype = Dtype(17);
}

/// What a step does with a tensor, as a set of bits. Bits added later are safe to ignore.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Flags(pub u32);

impl Flags {
    /// The step's result depends on the tensor's contents.
    pub const READ: Flags = Flags(1);
    /// The step writes every element. No other operand of the step is in the same buffer.
    pub const WRITE: Flags = Flags(2);
    /// Written before `prepare` and never changed, so it may be repacked ahead of time.
    pub const CONSTANT: Flags = Flags(4);
    /// Seen only by the steps of this list, so it may take any layout.
    pub const INTERNAL: Flags = Flags(8);
    /// CONSTANT, and nothing else reads its buffer once this step is prepared. A backend that has repacked it may
    /// give that memory back.
    pub const DISCARDABLE: Flags = Flags(16);
}

/// What sort of processor a device is.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct DeviceKind(pub u32);

impl DeviceKind {
    /// The host's own processors, by whatever API.
    pub const CPU: DeviceKind = DeviceKind(1);
    /// A graphics processor.
    pub const GPU: DeviceKind = DeviceKind(2);
    /// Anything else.
    pub const OTHER: DeviceKind = DeviceKind(3);
}

/// Which field of an attribute holds its value.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct ValueKind(pub u32);

impl ValueKind {
    /// `ints` has `count` values.
    pub const INTS: ValueKind = ValueKind(1);
    /// `reals` has `count` values.
    pub const REALS: ValueKind = ValueKind(2);
    /// `text` is a string.
    pub const TEXT: ValueKind = ValueKind(3);
}

/// An option of a backend, as in `-b name:key=value`.
#[repr(C)]
#[derive(StableAbi)]
pub struct Setting {
    /// The option's name.
    pub key: *const c_char,
    /// Its value, as typed.
    pub value: *const c_char,
}

/// A named parameter of a step. A scalar is a list of one.
#[repr(C)]
#[derive(StableAbi)]
pub struct Attribute {
    /// The attribute's name, such as `alpha`.
    pub name: *const c_char,
    /// Which of the last three fields is set; the others are null.
    pub kind: ValueKind,
    /// The length of `ints` or `reals`.
    pub count: usize,
    /// Integer values.
    pub ints: *const i64,
    /// Real values, already rounded to the step's dtype.
    pub reals: *const f64,
    /// A word, such as `row`.
    pub text: *const c_char,
}

/// An operand of a step. Element (i, j, ...) is `offset + i*strides[0] + j*strides[1] + ...`
/// elements into the buffer. The host has checked that all of them lie inside it. Whatever else is
/// in the buffer must stay as it is.
#[repr(C)]
#[derive(StableAbi)]
pub struct Tensor {
    /// The operand's name within the op, such as `a`.
    pub name: *const c_char,
    /// What `alloc` returned.
    pub buffer: *mut c_void,
    /// The type of the elements.
    pub dtype: Dtype,
    /// What the step does with them.
    pub flags: Flags,
    /// The length of `shape` and `strides`.
    pub rank: usize,
    /// The size along each axis, which may be zero.
    pub shape: *const usize,
    /// The distance between neighbours along each axis, in elements. Zero broadcasts.
    pub strides: *const isize,
    /// Where element (0, 0, ...) is, in elements.
    pub offset: usize,
}

/// One op, with its operands bound to buffers.
#[repr(C)]
#[derive(StableAbi)]
pub struct Step {
    /// The op's name, such as `gemm`.
    pub op: *const c_char,
    /// The length of `attributes`.
    pub attribute_count: usize,
    /// The op's parameters.
    pub attributes: *const Attribute,
    /// The length of `operands`.
    pub operand_count: usize,
    /// The op's inputs and outputs.
    pub operands: *const Tensor,
}

/// How a plugin answers with text. The host copies each string at once. Use a reply only during
/// the call that received it, and on that thread.
#[repr(C)]
#[derive(StableAbi)]
pub struct Reply {
    /// The host's own.
    pub context: *mut c_void,
    /// In `describe`: offers a backend.
    pub backend: unsafe extern "C" fn(
        reply: *const Reply,
        name: *const c_char,
        version: *const c_char,
        about: *const c_char,
    ),
    /// In `devices`: lists a device. `memory_bytes` is 0 where it is unknown or the host's.
    pub device: unsafe extern "C" fn(
        reply: *const Reply,
        name: *const c_char,
        kind: DeviceKind,
        memory_bytes: u64,
    ),
    /// In `open`: records a fact with the run. The host reads these: `threads` is the count in
    /// effect; `device` names the device in use, `device_kind` is `cpu`, `gpu` or `other`, and
    /// `cache_bytes` is the size of that device's largest cache; `library` is a file to hash;
    /// `on_request` is a reason to leave the backend out of a run that does not name it; and
    /// `model_format` is `onnx` if the backend takes models whole, through `model.1`.
    pub fact: unsafe extern "C" fn(reply: *const Reply, key: *const c_char, value: *const c_char),
    /// In any call: gives the reason for a status other than OK, and returns that status.
    pub fail:
        unsafe extern "C" fn(reply: *const Reply, status: Status, reason: *const c_char) -> Status,
}

/// The table `core.1`, which every plugin has. No entry may be null.
///
/// The host calls from one thread, and opens at most one session in a process. Strings are UTF-8
/// and end in NUL. Pointers from the host last for the call only: copy what you keep.
#[repr(C)]
#[derive(StableAbi)]
pub struct Core1 {
    /// Calls `reply->backend` for each backend, usable here or not. Should load no driver.
    pub describe: Option<unsafe extern "C" fn(reply: *const Reply) -> Status>,
    /// Calls `reply->device` for each device of a backend, or fails with the reason and the remedy.
    pub devices:
        Option<unsafe extern "C" fn(backend: *const c_char, reply: *const Reply) -> Status>,
    /// Starts a backend and sets `*session` to anything. The option `threads` is always given, and
    /// may be ignored; refuse any other that you do not know with BAD_OPTION.
    pub open: Option<
        unsafe extern "C" fn(
            backend: *const c_char,
            options: *const Setting,
            option_count: usize,
            session: *mut *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Allocates device memory, of any contents, and sets `*buffer` to a handle for it.
    pub alloc: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            bytes: usize,
            buffer: *mut *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Copies `bytes` from `data` to `offset` bytes into a buffer, and returns when that is done.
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
    /// Copies `bytes` from `offset` bytes into a buffer to `data`, and returns when that is done.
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
    /// Does all compiling and planning for a list of steps, and sets `*prepared` to a handle.
    /// Answers UNSUPPORTED, with the step's index in `*failed_step`, to any op, dtype, operand or
    /// attribute that it does not know. Only CONSTANT tensors have their contents yet.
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
    /// Runs a prepared list `repeat` times over, in order. May return before the work is done.
    pub enqueue: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            prepared: *mut c_void,
            repeat: u64,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Returns when all enqueued work is done. The host syncs before it reads, writes or frees.
    pub sync: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    /// Frees a prepared list.
    pub release: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            prepared: *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Frees a buffer. The lists that use it have been released.
    pub free: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            buffer: *mut c_void,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Ends the session.
    pub close: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
}

/// The optional table `timer.1`: the device's own clock. No entry may be null.
///
/// The host calls `start`, `enqueue`, `stop`, `sync` and `elapsed`, in that order.
#[repr(C)]
#[derive(StableAbi)]
pub struct Timer1 {
    /// Puts a mark in the device's queue. A backend with no clock answers UNSUPPORTED.
    pub start: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    /// Puts a second mark in the queue, without waiting for it.
    pub stop: Option<unsafe extern "C" fn(session: *mut c_void, reply: *const Reply) -> Status>,
    /// Gives the time between the two marks.
    pub elapsed: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            nanoseconds: *mut u64,
            reply: *const Reply,
        ) -> Status,
    >,
}

/// Where a plugin reports its calls into a driver or library. It lasts for ever, and any thread may
/// use it. The host copies each string at once, and adds the time, the thread and the duration.
#[repr(C)]
#[derive(StableAbi)]
pub struct Tracer {
    /// The host's own.
    pub context: *mut c_void,
    /// Just before a call. `device` is an index among those that `devices` lists, or -1.
    pub begin: unsafe extern "C" fn(
        tracer: *const Tracer,
        device: i32,
        function: *const c_char,
        arguments: *const c_char,
    ),
    /// Just after it, on the same thread. Calls may nest.
    pub end: unsafe extern "C" fn(tracer: *const Tracer, status: *const c_char),
}

/// The optional table `trace.1`, for `--api-log`. No entry may be null.
#[repr(C)]
#[derive(StableAbi)]
pub struct Trace1 {
    /// From now on, the plugin reports to this tracer; to none, as at first, if it is null. The host
    /// calls this between other calls, even before `open`, and sets none while it times.
    pub set: Option<unsafe extern "C" fn(tracer: *const Tracer)>,
}

/// The size that a model's inputs give to one of its named dimensions.
#[repr(C)]
#[derive(StableAbi)]
pub struct Dimension {
    /// Its name, such as `batch_size`.
    pub name: *const c_char,
    /// Its size.
    pub size: usize,
}

/// An input or an output of a whole model, in host memory, row-major and with no gaps.
#[repr(C)]
#[derive(StableAbi)]
pub struct ModelTensor {
    /// Its name in the model.
    pub name: *const c_char,
    /// The type of its elements, as ONNX numbers them: 1 is f32.
    pub element: i32,
    /// The length of `shape`.
    pub rank: usize,
    /// The size along each axis.
    pub shape: *const usize,
    /// Its elements, at any alignment.
    pub data: *const c_void,
    /// Their size.
    pub bytes: usize,
}

/// One call to one node of a traced model.
#[repr(C)]
#[derive(StableAbi)]
pub struct NodeCall {
    /// The node's name.
    pub name: *const c_char,
    /// Its type, such as `Conv`.
    pub kind: *const c_char,
    /// Which run of the model it was in, from 0.
    pub run: u64,
    /// When it began, from the start of that run.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// The size of its outputs.
    pub bytes: u64,
}

/// Takes what a model hands back, and copies it at once. Use it only during the call that received
/// it, and on that thread.
#[repr(C)]
#[derive(StableAbi)]
pub struct ModelSink {
    /// The host's own.
    pub context: *mut c_void,
    /// In `fetch`: the output.
    pub tensor: unsafe extern "C" fn(sink: *const ModelSink, tensor: *const ModelTensor),
    /// In `profile`: each call, in order.
    pub call: unsafe extern "C" fn(sink: *const ModelSink, call: *const NodeCall),
}

/// The optional table `model.1`, for a backend that runs a model's file and needs no steps. The host
/// uses it if the backend has the fact `model_format`. No entry may be null.
#[repr(C)]
#[derive(StableAbi)]
pub struct Model1 {
    /// Reads and compiles a file, and sets `*model` to a handle. Answers UNSUPPORTED to one that has
    /// operators that the backend lacks. If `traced` is not 0, it notes each node of each run.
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
    /// Copies an input, for all later runs.
    pub feed: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            input: *const ModelTensor,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Computes all outputs once, and returns when that is done.
    pub run: Option<unsafe extern "C" fn(model: *mut c_void, reply: *const Reply) -> Status>,
    /// Calls `sink->tensor` with an output of the last run. Answers UNSUPPORTED if that is no
    /// tensor of numbers.
    pub fetch: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            name: *const c_char,
            sink: *const ModelSink,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Calls `sink->call` for all that a traced model has noted, or answers UNSUPPORTED. The model
    /// is not run again.
    pub profile: Option<
        unsafe extern "C" fn(
            model: *mut c_void,
            sink: *const ModelSink,
            reply: *const Reply,
        ) -> Status,
    >,
    /// Frees a model, which the host does before it ends the session.
    pub unload: Option<unsafe extern "C" fn(model: *mut c_void, reply: *const Reply) -> Status>,
}

/// The optional table `support.1`, for a backend whose `prepare` is slow. Without it, the host finds out
/// what a backend supports by preparing a step of each op. No entry may be null.
#[repr(C)]
#[derive(StableAbi)]
pub struct Support1 {
    /// Answers as `prepare` would to a list of this one step, but compiles nothing and keeps nothing.
    /// So OK does not promise that the step will compile.
    pub supports: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            step: *const Step,
            reply: *const Reply,
        ) -> Status,
    >,
}

/// The optional table `convolution.1`, for a backend with transform-based convolutions, such as Winograd's. No entry may
/// be null.
#[repr(C)]
#[derive(StableAbi)]
pub struct Convolution1 {
    /// For a step of `conv2d` that has been prepared, sets `tile` to the side of the tiles of outputs in which it
    /// computes `z` or `dx`, from 2 to 6. That is 0 for a direct sum, as it is before the call.
    pub transform_tile: Option<
        unsafe extern "C" fn(
            session: *mut c_void,
            step: *const Step,
            tile: *mut u32,
            reply: *const Reply,
        ) -> Status,
    >,
}

//! What parent and worker say to each other. Both are one binary, so this has no versions.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use etalon_core::{BufferId, Device, Facts, ModelFile, NodeCall, Step};
use serde::{Deserialize, Serialize};

use crate::commands::Command;

/// Where a plugin's code is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// Linked into the binary.
    BuiltIn,
    /// In a shared library, by its absolute path.
    File(#[serde(with = "any_path")] PathBuf),
}

/// Serde takes only UTF-8 as a path, but anything as an `OsString`.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// A backend, as its plugin describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// What users call it.
    pub name: String,
    /// Its version.
    pub version: String,
    /// One line about it.
    pub about: String,
}

/// The part of the [`Exchange`](crate::Exchange) that mirrors one buffer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Region {
    /// The bytes of the exchange.
    pub whole: Range<usize>,
    /// The bytes of the buffer that the operand spans, without its guard bands.
    pub data: Range<usize>,
    /// Whether a round trip must send it to the device.
    pub upload: bool,
    /// Whether a round trip must fetch it.
    pub download: bool,
    /// Whether calls feed on their own results in it.
    pub in_place: bool,
    /// Whether it is written before `prepare`. New contents then take a new `prepare`.
    pub constant: bool,
}

/// What one call does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    /// Runs a list of steps.
    Steps(Vec<Step>),
    /// Allocates a buffer, writes its last element, and frees it.
    Allocation {
        /// The size of the buffer.
        bytes: usize,
        /// The size of an element.
        element: usize,
    },
    /// Writes bytes of the exchange into a buffer.
    Write {
        /// The bytes of the exchange.
        from: Range<usize>,
        /// The buffer.
        to: BufferId,
        /// The offset into the buffer.
        offset: usize,
    },
}

/// A worker's turn at timing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    /// Untimed trials go first, until this much time has passed.
    pub warm_up: Duration,
    /// The number of timed trials.
    pub trials: usize,
    /// The calls in each trial.
    pub batch: u64,
    /// Whether a batch crosses as one `enqueue`, or as one for each call.
    pub by_repeat_count: bool,
    /// Whether each call allocates, transfers and frees its operands.
    pub roundtrip: bool,
    /// Whether each trial ends with a read, for a backend whose `sync` does not wait.
    pub reads_back: bool,
    /// Whether nobody will read the outputs, so that what a Python function returns need not be fetched.
    pub is_unread: bool,
    /// The caches that the operands are pushed out of before each trial.
    pub cold: Option<Caches>,
    /// Whether the calls are traced, which is only for a block whose times are not used.
    pub traced: bool,
    /// In-place operands are restored, between trials, before they see more calls than this.
    pub calls_between_restores: u64,
    /// If this is set, the one trial is a call on the inputs in the exchange's returned side.
    pub fresh: Option<Fresh>,
}

/// What the clock runs around in a trial on fresh inputs, beside the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fresh {
    /// The writes of the inputs.
    pub times_write: bool,
    /// The reads of the outputs.
    pub times_read: bool,
}

/// The writes of a call's inputs, or the reads of its outputs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Transfer {
    /// How many there were.
    pub count: usize,
    /// Their size in all.
    pub bytes: usize,
    /// Their time in all.
    pub time: Duration,
}

impl Transfer {
    /// Counts one more.
    pub fn add(&mut self, bytes: usize, time: Duration) {
        *self =
            Transfer { count: self.count + 1, bytes: self.bytes + bytes, time: self.time + time };
    }
}

/// A call on values that the backend has never seen.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FreshCall {
    /// What came before it.
    pub write: Transfer,
    /// Its own time.
    pub call: Duration,
    /// What came after it.
    pub read: Transfer,
}

/// Calls in quick succession, which differ in what a cache could keep for them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct AuditRound {
    /// A trial as it is timed, and its calls.
    pub trial: (Duration, u64),
    /// A read of a few bytes, which is a round trip to the device.
    pub latency: Duration,
    /// One call, after reads of a few bytes of each operand.
    pub repeated: Duration,
    /// One call, after writes of those bytes.
    pub touched: Duration,
    /// One call, after the inputs were written with the values that they had.
    pub same: Duration,
    /// One call, after they were written with new ones.
    pub fresh: FreshCall,
    /// One call, after a pause as long as a write of the inputs, if that was measured.
    pub paused: Option<Duration>,
    /// The times of the fresh call's writes and reads while no step was prepared, if those were measured.
    pub idle_transfers: Option<[Duration; 2]>,
}

/// What a backend has done to its process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vitals {
    /// The bytes that are allocated, from an arbitrary origin.
    pub allocated: i64,
    /// The first change to the floating-point environment that outlasted a request, and whether
    /// that was before the backend was open.
    pub fp_change: Option<(String, bool)>,
}

/// An end of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is what its name says")]
pub enum Side {
    Start,
    End,
}

/// What came of a call with each operand against a guard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Guarded {
    /// The call touched no guard page, and the operands have been returned.
    Clean,
    /// It touched one.
    Fault(GuardFault),
    /// The backend's buffers are not in the worker's memory.
    NotInHostMemory,
    /// The backend does not take the operands at those places.
    Refused,
}

/// The first access to a guard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardFault {
    /// The position of the operand that it lies beside.
    pub operand: usize,
    /// At which end.
    pub side: Side,
    /// How far from the operand, where 1 is the next byte.
    pub bytes: usize,
    /// Whether it was a write, if the processor says.
    pub is_write: Option<bool>,
}

/// The caches that can hold a backend's operands.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Caches {
    /// Those of the worker's CPUs.
    Host,
    /// Those, and a device's own.
    Device {
        /// The size of the device's, if it is known.
        bytes: Option<usize>,
    },
}

/// The most that some CPUs were measured to do together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Peaks {
    /// In f32 and in f64.
    pub gflops: [f64; 2],
    /// Bytes read from memory and written to it in a nanosecond.
    pub gbps: f64,
    /// The same by reads alone.
    pub read_gbps: f64,
    /// The size of all their data caches, if the kernel lists them.
    pub cache_bytes: Option<usize>,
    /// For levels 1 to 3: what that level and the nearer ones hold together, and its bytes in a nanosecond.
    pub caches: [Option<(usize, f64)>; 3],
}

/// The time of one trial.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// By the worker's clock, around enqueue and sync.
    pub host: Duration,
    /// By the device's clock, if it has one.
    pub device: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Load(Source),
    Describe,
    Devices {
        backend: String,
    },
    /// Opens a second backend, which gets a model's buffers and the steps that the first lacks.
    OpenRest {
        source: Source,
        backend: String,
        options: Vec<(String, String)>,
    },
    Open {
        backend: String,
        options: Vec<(String, String)>,
    },
    Alloc(Vec<Region>),
    Write,
    Prepare(Work),
    Run {
        repeat: u64,
    },
    /// `Write`, one call and `Read`. Each has its own response, up to the first that fails.
    CallOnce,
    CallGuarded {
        side: Side,
        gap: usize,
    },
    Audit {
        block: Block,
        with_controls: bool,
    },
    Restore(Block),
    Vitals,
    Time(Block),
    Lag(Block),
    Read,
    Free,
    Model(ModelRequest),
    Peaks,
    Close,
    Supports(Work),
    TransformTile(Step),
}

/// An input or output of a whole model, but for its elements.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Described {
    /// Their type, as ONNX numbers them.
    pub element: i32,
    /// The size along each axis.
    pub shape: Vec<usize>,
    /// The size of them all.
    pub bytes: usize,
}

/// An output of a model, which a worker reads to wait for the work that makes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ModelOutput {
    /// Of a model that runs as steps.
    Buffer(BufferId),
    /// Of a model that is loaded whole.
    Named(String),
}

/// Each is described at the method of `Worker` that sends it. Data is at the start of the exchange.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ModelRequest {
    Alloc(Vec<usize>),
    Put { buffer: BufferId, offset: usize, bytes: usize },
    Get(BufferId),
    Prepare(Vec<Step>),
    Load(ModelFile),
    Feed(String, Described),
    Fetch(String),
    Run(usize),
    Time { runs: usize },
    TimeEach,
    Submit { commands: Vec<Command>, is_logged: bool },
    Lag { runs: u64, output: ModelOutput },
    ReadBack(ModelOutput),
    Takes(Vec<Step>),
    TransformTile(Step),
    TimeSplit,
    Profile,
    Release,
    Free,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Done,
    Backends(Vec<Description>),
    Devices(Vec<Device>),
    Facts(Facts),
    Took(Duration),
    Samples(Vec<Sample>),
    Spans(Vec<(Duration, Sample)>),
    Calls(Vec<NodeCall>),
    Peaks(Peaks),
    Lag([Duration; 3]),
    Audit(AuditRound),
    Vitals(Vitals),
    Guarded(Guarded),
    Fetched(Described, Duration),
    Takes(Vec<bool>),
    TimeSplit(TimeSplit),
    Tile(usize),
}

/// Where the time of some runs of a model has gone, when a second backend has the steps that the first lacks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TimeSplit {
    /// In the first one's steps.
    pub guest: Duration,
    /// In copying their operands.
    pub copies: Duration,
    /// In all.
    pub all: Duration,
}

pub(crate) type Response = etalon_core::Result<Answer>;

/// A message is its length in this many bytes, little-endian, and then its postcard encoding.
pub(crate) const HEADER: usize = size_of::<u32>();

pub(crate) fn send(channel: &mut impl io::Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER).map_err(io::Error::other)?;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    channel.write_all(&frame)
}

/// Reads one message, with `fill` to read exactly so many bytes.
pub(crate) fn receive<T: for<'a> Deserialize<'a>, E: From<io::Error>>(
    mut fill: impl FnMut(&mut [u8]) -> Result<(), E>,
) -> Result<T, E> {
    // A plugin can write anything to the channel by accident; this bounds what that costs.
    const MAX_MESSAGE: usize = 256 << 20;
    let garbled = || io::Error::new(io::ErrorKind::InvalidData, "a garbled message");
    let mut header = [0; HEADER];
    fill(&mut header)?;
    let length = u32::from_le_bytes(header) as usize;
    if length > MAX_MESSAGE {
        return Err(garbled().into());
    }
    let mut body = vec![0; length];
    fill(&mut body)?;
    Ok(postcard::from_bytes(&body).map_err(|_| garbled())?)
}

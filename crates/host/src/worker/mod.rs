//! The parent's handle on a worker process.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use etalon_core::{Device, Error, Facts, Step};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getppid};

use crate::output::Output;
use crate::protocol::{self, Answer, Request, Response};
use crate::{
    Block, Counters, Description, Exchange, Failure, Peaks, Phase, Region, Sample, Source, Trace,
    Usage, Work, plugin_folders, python, usage,
};

/// The first argument that tells the program to call [`serve`](crate::serve) with the others.
pub const WORKER_ARGUMENT: &str = "--worker";

/// How often a waiting parent looks for an interrupt or a dead worker.
const SLICE_MS: u8 = 50;
/// How long a signal may take to act: a thread inside a driver cannot take one.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(10);

/// Starts workers.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// A program that honours [`WORKER_ARGUMENT`].
    pub program: PathBuf,
    /// Once this is set, every call to a worker fails as interrupted.
    pub interrupt: Arc<AtomicBool>,
    /// What the workers of Python files are told of the user's own ops; empty if there are none.
    pub user_ops: String,
}

/// How to start one worker.
#[derive(Debug)]
pub struct Launch<'a> {
    /// The CPUs to pin it to; all, if empty.
    pub cpus: &'a [usize],
    /// How long it may take to answer.
    pub timeout: Duration,
    /// The file that its output is appended to.
    pub log: Option<PathBuf>,
    /// The memory that carries its operands.
    pub exchange: &'a Exchange,
    /// Where it reports its calls, if anywhere.
    pub trace: Option<&'a Trace>,
    /// What it is to load. A Python file's worker is an interpreter.
    pub source: &'a Source,
    /// That interpreter, if it is not the usual one.
    pub interpreter: Option<&'a OsStr>,
}

impl Launcher {
    /// The program itself. Under an emulator, the kernel cannot start it unless binfmt_misc is set up, so
    /// `ETALON_EMULATOR` may name one that does.
    pub fn command(&self) -> Command {
        let Some(emulator) = std::env::var_os("ETALON_EMULATOR") else {
            return Command::new(&self.program);
        };
        let mut command = Command::new(emulator);
        command.arg(&self.program);
        command
    }

    /// Starts a worker. It is killed when the calling thread ends, so call from one that lasts.
    pub fn spawn(&self, launch: Launch) -> Result<Worker, Failure> {
        self.spawn_under(&[], launch)
    }

    /// The same, with the words of a profiler before the worker's own, if there are any. What they print then goes to stderr.
    pub fn spawn_under(&self, profiler: &[String], launch: Launch) -> Result<Worker, Failure> {
        let (channel, theirs) = UnixStream::pair()?;
        let (printed, prints) = io::pipe()?;
        let Exchange { staged, returned } = launch.exchange;
        let mut inherited = vec![theirs.as_raw_fd(), staged.as_raw_fd(), returned.as_raw_fd()];
        inherited.extend(launch.trace.map(|trace| trace.0.as_raw_fd()));
        let mut cpus = CpuSet::new();
        launch.cpus.iter().try_for_each(|&cpu| cpus.set(cpu)).map_err(io::Error::from)?;
        let (pinned, parent) = (!launch.cpus.is_empty(), Pid::this());

        let absent = |why| Failure::Refused(Phase::Load, Error::unavailable(why));
        let python_file = match launch.source {
            Source::File(file) if python::is_python(file) => Some(file),
            _ => None,
        };
        let mut command = self.command();
        command.arg(WORKER_ARGUMENT);
        if let Some(file) = python_file {
            let folders = plugin_folders(&[], &self.program);
            command = python::command(&self.program, &folders, file, launch.interpreter)
                .map_err(absent)?;
            command.env(python::USER_OPS_VARIABLE, &self.user_ops);
        }
        command.args(inherited.iter().map(ToString::to_string));
        command.stdin(Stdio::null()).stdout(prints.try_clone()?).stderr(prints);
        let mut profiler_stdout = None;
        if let [program, arguments @ ..] = profiler {
            let own = std::mem::replace(&mut command, Command::new(program));
            command.args(arguments).arg(own.get_program()).args(own.get_args());
            command.envs(own.get_envs().filter_map(|(key, value)| Some((key, value?))));
            // To a pipe, `perf record` would write its samples, in place of perf.data.
            let file = memfd_create("etalon-profiler", MFdFlags::MFD_CLOEXEC);
            let file = profiler_stdout.insert(File::from(file.map_err(io::Error::from)?));
            command.stdin(Stdio::null()).stdout(file.try_clone()?);
        }
        // A group of its own, so that Ctrl-C reaches only the parent and does not look like a crash.
        command.process_group(0);
        let before_exec = move || {
            // A stopped worker cannot see its channel close.
            set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != parent {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            // Before any plugin code, since libraries size their thread pools when they load.
            if pinned {
                sched_setaffinity(Pid::from_raw(0), &cpus)?;
            }
            for &fd in &inherited {
                // SAFETY: the parent keeps these open until `spawn` returns.
                fcntl(unsafe { BorrowedFd::borrow_raw(fd) }, FcntlArg::F_SETFD(FdFlag::empty()))?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(before_exec) };
        let output = Output::drain(printed, launch.log)?;
        channel.set_write_timeout(Some(launch.timeout))?;
        let process = command.spawn().map_err(|error| match python_file {
            _ if !profiler.is_empty() => Failure::Channel(format!("it cannot be started: {error}")),
            Some(_) => absent(format!(
                "{} cannot be started: {error}; install Python 3.9 or later, or name one with python=PATH",
                command.get_program().display()
            )),
            None => error.into(),
        })?;
        Ok(Worker {
            process: Process(process),
            channel,
            output,
            profiler_stdout,
            timeout: launch.timeout,
            interrupt: Arc::clone(&self.interrupt),
            phase: Phase::Load,
            resumed: Some(Instant::now()),
            awake: Duration::ZERO,
        })
    }
}

/// A process and its group, which end when this is dropped.
#[derive(Debug)]
struct Process(Child);

impl Process {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    /// Waits for one of these changes of state, but does not reap, so that the id stays ours.
    fn wait(&self, flags: WaitPidFlag, patience: Duration) -> Option<WaitStatus> {
        let (started, mut nap) = (Instant::now(), Duration::from_micros(20));
        loop {
            match waitid(Id::Pid(self.pid()), flags | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) {
                Ok(WaitStatus::StillAlive) if started.elapsed() < patience => thread::sleep(nap),
                Ok(WaitStatus::StillAlive) | Err(_) => return None,
                Ok(status) => return Some(status),
            }
            nap = Duration::min(nap * 2, Duration::from_millis(10));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only where nothing is left to kill.
        let _ = (killpg(self.pid(), Signal::SIGKILL), self.0.kill());
        self.wait(WaitPidFlag::WEXITED, SIGNAL_PATIENCE);
        let _ = self.0.try_wait();
    }
}

/// A child process that holds one plugin, and at most one open backend.
///
/// A call resumes a stopped worker. After any failure but [`Failure::Refused`], only
/// [`kill`](Worker::kill) is left to do.
#[derive(Debug)]
pub struct Worker {
    process: Process,
    channel: UnixStream,
    output: Output,
    profiler_stdout: Option<File>,
    timeout: Duration,
    interrupt: Arc<AtomicBool>,
    phase: Phase,
    /// When it last began to run; none while it is stopped.
    resumed: Option<Instant>,
    /// How long it had run for by then.
    awake: Duration,
}

const OTHER_QUESTION: &str = "an answer to another question";

/// Sends a request, and unwraps the one kind of answer that fits it.
macro_rules! ask {
    ($worker:expr, $phase:ident, $request:expr, $answer:pat => $value:expr) => {
        match $worker.call(Phase::$phase, &$request)? {
            $answer => Ok($value),
            _ => Err(Failure::Channel(OTHER_QUESTION.to_owned())),
        }
    };
}

mod audit;
mod model;

impl Worker {
    /// Loads a plugin and checks its tables.
    pub fn load(&mut self, source: &Source) -> Result<(), Failure> {
        ask!(self, Load, Request::Load(source.clone()), Answer::Done => ())
    }

    /// The backends that the plugin offers.
    pub fn describe(&mut self) -> Result<Vec<Description>, Failure> {
        ask!(self, Describe, Request::Describe, Answer::Backends(backends) => backends)
    }

    /// The devices of one of them.
    pub fn devices(&mut self, backend: &str) -> Result<Vec<Device>, Failure> {
        let request = Request::Devices { backend: backend.to_owned() };
        ask!(self, Devices, request, Answer::Devices(devices) => devices)
    }

    /// Opens one of them.
    pub fn open(&mut self, backend: &str, options: &[(String, String)]) -> Result<Facts, Failure> {
        let request = Request::Open { backend: backend.to_owned(), options: options.to_vec() };
        ask!(self, Open, request, Answer::Facts(facts) => facts)
    }

    /// Opens a second backend, for the steps of a model that the first lacks.
    pub fn open_rest(
        &mut self,
        source: &Source,
        backend: &str,
        options: &[(String, String)],
    ) -> Result<(), Failure> {
        let (source, backend) = (source.clone(), backend.to_owned());
        ask!(self, Open, Request::OpenRest { source, backend, options: options.to_vec() }, Answer::Done => ())
    }

    /// Allocates a buffer for each region. A buffer's id is its region's index. Until
    /// [`free`](Worker::free), these buffers take the place of any earlier ones, which are kept.
    pub fn alloc(&mut self, regions: &[Region]) -> Result<Duration, Failure> {
        ask!(self, Alloc, Request::Alloc(regions.to_vec()), Answer::Took(time) => time)
    }

    /// Writes the staged contents to all buffers. The time is that of those marked for upload.
    pub fn write(&mut self) -> Result<Duration, Failure> {
        ask!(self, Write, Request::Write, Answer::Took(time) => time)
    }

    /// Prepares the work that each call will do, in place of any earlier work on these buffers.
    pub fn prepare(&mut self, work: &Work) -> Result<Duration, Failure> {
        ask!(self, Prepare, Request::Prepare(work.clone()), Answer::Took(time) => time)
    }

    /// Refuses what [`prepare`](Worker::prepare) would refuse, but keeps nothing. A plugin with the
    /// table `support.1` compiles nothing for it.
    pub fn supports(&mut self, work: &Work) -> Result<(), Failure> {
        ask!(self, Prepare, Request::Supports(work.clone()), Answer::Done => ())
    }

    /// The side of the tiles of the case's step, if the backend declares it to be a transform-based convolution, or else 0.
    pub fn transform_tile(&mut self, step: Step) -> Result<usize, Failure> {
        ask!(self, Prepare, Request::TransformTile(step), Answer::Tile(tile) => tile)
    }

    /// Makes `repeat` calls by one `enqueue`, and waits for them.
    pub fn run(&mut self, repeat: u64) -> Result<Duration, Failure> {
        ask!(self, Run, Request::Run { repeat }, Answer::Took(time) => time)
    }

    /// [`write`](Worker::write), one call and [`read`](Worker::read), with no wait between them.
    pub fn call_once(&mut self) -> Result<[Duration; 3], Failure> {
        let took = |answer| match answer {
            Answer::Took(time) => Ok(time),
            _ => Err(Failure::Channel(OTHER_QUESTION.to_owned())),
        };
        let upload = took(self.call(Phase::Write, &Request::CallOnce)?)?;
        Ok([upload, took(self.receive(Phase::Run)?)?, took(self.receive(Phase::Read)?)?])
    }

    /// Times a block of trials.
    pub fn time(&mut self, block: Block) -> Result<Vec<Sample>, Failure> {
        ask!(self, Run, Request::Time(block), Answer::Samples(samples) => samples)
    }

    /// Times one trial, and then two reads of a byte. The first takes longer if work was still going on.
    pub fn lag(&mut self, block: Block) -> Result<[Duration; 3], Failure> {
        ask!(self, Run, Request::Lag(block), Answer::Lag(times) => times)
    }

    /// Returns the contents of all buffers. The time is that of those marked for download.
    pub fn read(&mut self) -> Result<Duration, Failure> {
        ask!(self, Read, Request::Read, Answer::Took(time) => time)
    }

    /// Frees the prepared work and the buffers.
    pub fn free(&mut self) -> Result<(), Failure> {
        ask!(self, Free, Request::Free, Answer::Done => ())
    }

    /// Measures the worker's CPUs. It needs no plugin.
    pub fn peaks(&mut self) -> Result<Peaks, Failure> {
        ask!(self, Run, Request::Peaks, Answer::Peaks(peaks) => peaks)
    }

    /// Closes the backend.
    pub fn close(&mut self) -> Result<(), Failure> {
        ask!(self, Close, Request::Close, Answer::Done => ())
    }

    /// Stops all of the worker's threads, and returns once they have stopped.
    pub fn pause(&mut self) -> Result<(), Failure> {
        let Some(resumed) = self.resumed.take() else { return Ok(()) };
        killpg(self.process.pid(), Signal::SIGSTOP).map_err(io::Error::from)?;
        let changed =
            self.process.wait(WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED, SIGNAL_PATIENCE);
        self.awake += resumed.elapsed();
        match changed {
            Some(WaitStatus::Stopped(..)) => Ok(()),
            Some(ended) => Err(self.crashed(ended)),
            None => Err(Failure::Timeout(self.phase, SIGNAL_PATIENCE)),
        }
    }

    /// What it has used up to its last [`pause`](Worker::pause), if it has not run since.
    pub fn usage(&self) -> Usage {
        Usage { cpu: usage::cpu_time(self.process.pid()), awake: self.awake }
    }

    /// Begins to count the processor's events in its threads.
    pub fn counters(&self) -> Counters {
        Counters::of(self.process.0.id())
    }

    /// Lets a worker that is awake end by itself, and waits for as long as any profiler around it takes to save its work.
    pub fn let_end(self) -> Result<(), Failure> {
        self.channel.shutdown(Shutdown::Both)?;
        while !self.interrupt.load(Ordering::Relaxed) {
            let slice = Duration::from_millis(SLICE_MS.into());
            let Some(ended) = self.process.wait(WaitPidFlag::WEXITED, slice) else { continue };
            if let Some(mut printed) = self.profiler_stdout.as_ref() {
                printed.rewind()?;
                io::copy(&mut printed, &mut io::stderr())?;
            }
            return match ended {
                WaitStatus::Exited(_, 0) => Ok(()),
                _ => Err(self.crashed(ended)),
            };
        }
        Err(Failure::Interrupted)
    }

    /// Ends the worker and whatever it started, and returns the last that it printed.
    pub fn kill(self) -> String {
        drop(self.process);
        self.output.last()
    }

    fn call(&mut self, phase: Phase, request: &Request) -> Result<Answer, Failure> {
        self.phase = phase;
        if self.resumed.is_none() {
            self.resumed = Some(Instant::now());
            killpg(self.process.pid(), Signal::SIGCONT).map_err(io::Error::from)?;
        }
        protocol::send(&mut self.channel, request).map_err(|_| self.lost())?;
        self.receive(phase)
    }

    fn receive(&mut self, phase: Phase) -> Result<Answer, Failure> {
        self.phase = phase;
        let mut waited = Duration::ZERO;
        let response: Response = protocol::receive(|bytes| self.fill(bytes, &mut waited))?;
        response.map_err(|error| Failure::Refused(phase, error))
    }

    fn fill(&mut self, mut bytes: &mut [u8], waited: &mut Duration) -> Result<(), Failure> {
        while !bytes.is_empty() {
            if self.interrupt.load(Ordering::Relaxed) {
                return Err(Failure::Interrupted);
            }
            match poll(&mut [PollFd::new(self.channel.as_fd(), PollFlags::POLLIN)], SLICE_MS) {
                Ok(0) => {
                    // A child of the plugin can hold the channel open after the worker has died.
                    if let Some(ended) = self.process.wait(WaitPidFlag::WEXITED, Duration::ZERO) {
                        return Err(self.crashed(ended));
                    }
                    // Slices are counted, not the clock, so a suspended parent times nobody out.
                    *waited += Duration::from_millis(SLICE_MS.into());
                    if *waited >= self.timeout {
                        return Err(Failure::Timeout(self.phase, self.timeout));
                    }
                }
                Ok(_) => match self.channel.read(bytes) {
                    Ok(count @ 1..) => bytes = &mut bytes[count..],
                    _ => return Err(self.lost()),
                },
                Err(nix::Error::EINTR) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
        Ok(())
    }

    /// Why the channel has closed.
    fn lost(&self) -> Failure {
        match self.process.wait(WaitPidFlag::WEXITED, SIGNAL_PATIENCE) {
            Some(ended) => self.crashed(ended),
            None => Failure::Crashed(self.phase, "closed its channel".to_owned()),
        }
    }

    fn crashed(&self, status: WaitStatus) -> Failure {
        let how = match status {
            WaitStatus::Signaled(_, Signal::SIGKILL, _) => {
                "killed by SIGKILL, perhaps for lack of memory,".to_owned()
            }
            WaitStatus::Signaled(_, signal, _) => format!("killed by {signal}"),
            WaitStatus::Exited(_, code) => format!("exited with status {code}"),
            other => format!("ended as {other:?}"),
        };
        Failure::Crashed(self.phase, how)
    }
}

//! The worker process: the only place where plugin code runs.

mod case;
mod cold;
mod elf;
mod encode;
mod fp_environment;
mod guard;
mod guest;
mod heap;
mod model;
mod peaks;
mod plugin;
mod reply;
mod session;
mod tracer;
mod whole;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use etalon_core::abi::Query;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use self::case::Case;
use self::cold::Cold;
use self::fp_environment::FpEnvironment;
use self::guard::Arenas;
use self::model::Model;
use self::plugin::{BuiltIn, Plugin};
use self::session::Session;
use crate::protocol::{self, Answer, Request, Response};
use crate::{Block, Exchange, Sample, Vitals, allowed_cpus};

/// Answers the parent's requests until it has no more.
///
/// `arguments` are those after [`WORKER_ARGUMENT`](crate::WORKER_ARGUMENT), and `built_in` is the
/// entry point of the plugin that is linked into the program. Call it before opening any file.
pub fn serve(arguments: impl Iterator<Item = String>, built_in: Query) -> io::Result<()> {
    serve_on(
        arguments.map(inherit).collect::<io::Result<_>>()?,
        BuiltIn { query: built_in, collect: None },
    )
}

/// As [`serve`], in the interpreter of a Python backend. `bridge` offers [`BRIDGED_BACKEND`](crate::BRIDGED_BACKEND).
///
/// `collect` is called as soon as the clock has stopped, to copy what the last call returned into the outputs'
/// buffers. No table has such an entry, because a plugin could do its work there.
pub fn serve_python(
    arguments: &[String],
    bridge: Query,
    collect: fn() -> etalon_core::Result<()>,
) -> io::Result<()> {
    let inherited = arguments.iter().cloned().map(inherit).collect::<io::Result<_>>()?;
    serve_on(inherited, BuiltIn { query: bridge, collect: Some(collect) })
}

/// Not generic, so that it is optimised as this crate is, and not as the caller's.
fn serve_on(mut inherited: Vec<OwnedFd>, built_in: BuiltIn) -> io::Result<()> {
    if let Some(trace) = (inherited.len() > 3).then(|| inherited.remove(3)) {
        tracer::write_to(trace.into());
    }
    let [channel, staged, returned]: [OwnedFd; 3] =
        inherited.try_into().map_err(|_| io::Error::other("only etalon itself starts workers"))?;
    let mut channel = UnixStream::from(channel);
    let exchange = Exchange { staged: File::from(staged), returned: File::from(returned) };
    make_crashes_plain();
    // A plugin's daemon stays a descendant, whose CPU time counts. A kernel may refuse, which costs only that.
    let _ = nix::sys::prctl::set_child_subreaper(true);
    let fp_environment = FpEnvironment::now();
    let mut state = State {
        built_in,
        exchange,
        cpus: allowed_cpus()?,
        plugin: None,
        session: None,
        rest: None,
        cases: Vec::new(),
        cold: None,
        arenas: Arenas::default(),
        model: Model::default(),
        fp_change: None,
    };
    loop {
        let request = match protocol::receive::<_, io::Error>(|bytes| channel.read_exact(bytes)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            request => request?,
        };
        let requests = match request {
            Request::CallOnce => vec![Request::Write, Request::Run { repeat: 1 }, Request::Read],
            single => vec![single],
        };
        for request in requests {
            let is_opening = state.session.is_none();
            let response = state.answer(request);
            if state.fp_change.is_none() {
                state.fp_change = fp_environment.change().map(|change| (change, is_opening));
            }
            protocol::send(&mut channel, &response)?;
            if response.is_err() {
                break;
            }
        }
    }
}

fn inherit(number: String) -> io::Result<OwnedFd> {
    let number = number.parse::<u16>().map_err(io::Error::other)?;
    // SAFETY: the parent passed this descriptor for this use, and nothing else here has opened one.
    let fd = unsafe { OwnedFd::from_raw_fd(number.into()) };
    // Compilers that a plugin starts must not inherit it.
    fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    Ok(fd)
}

/// Lets a plugin's crash look as it would in a C program on a terminal.
fn make_crashes_plain() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: nothing has used the stream yet, and the default action needs no handler.
    unsafe {
        // C buffers a pipe, and a crash would lose exactly the lines that explain it.
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        // Rust's handler for stack overflows swallows these when a library raises them itself.
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
    }
}

struct State {
    built_in: BuiltIn,
    exchange: Exchange,
    /// Noted at the start, since a library may pin this thread to one of them.
    cpus: Vec<usize>,
    plugin: Option<Plugin>,
    session: Option<Session>,
    /// The backend of the option `rest`.
    rest: Option<Session>,
    /// Requests are about the last one.
    cases: Vec<Case>,
    /// What cold trials of that one need.
    cold: Option<Cold>,
    arenas: Arenas,
    model: Model,
    fp_change: Option<(String, bool)>,
}

impl State {
    fn answer(&mut self, request: Request) -> Response {
        let State { built_in, exchange, plugin, session, cases, cold, arenas, model, .. } = self;
        Ok(match request {
            Request::Load(source) => {
                tracer::switch(plugin.insert(Plugin::load(&source, *built_in)?).trace, true);
                Answer::Done
            }
            Request::Describe => Answer::Backends(had(plugin).describe()?),
            Request::Devices { backend } => Answer::Devices(had(plugin).devices(&backend)?),
            Request::Open { backend, options } => {
                let (opened, facts) = Session::open(*had(plugin), &backend, &options)?;
                *session = Some(opened);
                Answer::Facts(facts)
            }
            Request::OpenRest { source, backend, options } => {
                let other = Plugin { collect: None, ..Plugin::load(&source, *built_in)? };
                self.rest = Some(Session::open(other, &backend, &options)?.0);
                Answer::Done
            }
            Request::Alloc(regions) => {
                let (allocated, time) = Case::alloc(had(session), exchange, regions)?;
                cases.push(allocated);
                Answer::Took(time)
            }
            Request::Write => Answer::Took(top(cases).write(had(session))?),
            Request::Prepare(work) => Answer::Took(top(cases).prepare(had(session), work)?),
            Request::Supports(work) => {
                top(cases).supports(had(session), &work)?;
                Answer::Done
            }
            Request::TransformTile(step) => {
                Answer::Tile(top(cases).transform_tile(had(session), &step)?)
            }
            Request::Run { repeat } => Answer::Took(top(cases).run(had(session), repeat)?),
            Request::CallOnce => unreachable!("it is answered in its parts"),
            Request::CallGuarded { side, gap } => {
                Answer::Guarded(top(cases).call_guarded(had(session), arenas, side, gap)?)
            }
            Request::Time(block) if block.traced => Answer::Samples(self.time(block)?),
            Request::Time(block) => {
                Answer::Samples(tracer::untraced(had(plugin).trace, || self.time(block))?)
            }
            Request::Lag(block) => {
                let lag = || top(cases).lag(had(session), block);
                Answer::Lag(tracer::untraced(had(plugin).trace, lag)?)
            }
            Request::Audit { block, with_controls } => {
                let audit = || top(cases).audit(had(session), block, with_controls);
                Answer::Audit(tracer::untraced(had(plugin).trace, audit)?)
            }
            Request::Restore(block) => {
                tracer::untraced(had(plugin).trace, || {
                    top(cases).restore_for(had(session), block)
                })?;
                Answer::Done
            }
            Request::Vitals => Answer::Vitals(Vitals {
                allocated: heap::allocated(),
                fp_change: self.fp_change.clone(),
            }),
            Request::Read => Answer::Took(top(cases).read(had(session))?),
            Request::Free => {
                cold.take().map_or(Ok(()), |cold| cold.free(had(session)))?;
                cases.pop().map_or(Ok(()), |case| case.free(had(session)))?;
                Answer::Done
            }
            Request::Model(request) => match &self.rest {
                Some(rest) => model.answer(request, (rest, Some(had(session))), exchange)?,
                None => model.answer(request, (had(session), None), exchange)?,
            },
            Request::Peaks => {
                Answer::Peaks(peaks::measure(&self.cpus).map_err(etalon_core::Error::failed)?)
            }
            Request::Close => {
                if let Some(session) = session.take() {
                    arenas.free(&session)?;
                    session.close()?;
                }
                self.rest.take().map(Session::close).transpose()?;
                Answer::Done
            }
        })
    }

    fn time(&mut self, block: Block) -> etalon_core::Result<Vec<Sample>> {
        let (session, case) = (had(&mut self.session), top(&mut self.cases));
        if block.cold.is_none() {
            return case.time(session, block);
        }
        if self.cold.is_none() {
            self.cold = Some(Cold::new(session, &self.exchange, &self.cpus, case, block)?);
        }
        had(&mut self.cold).time(session, case, block)
    }
}

fn had<T>(earlier: &mut Option<T>) -> &mut T {
    earlier.as_mut().expect("the parent sends requests in order")
}

fn top(cases: &mut [Case]) -> &mut Case {
    cases.last_mut().expect("the parent sends requests in order")
}

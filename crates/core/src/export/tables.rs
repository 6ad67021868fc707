//! The entries of the C tables. Each requires of its caller what `abi` says of it.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use abi_stable::StableAbi;

use super::decode;
use super::guard::guard;
use super::model::MODEL;
use super::session::{Entry, List, Session};
use crate::abi::{self, Convolution1, Core1, Reply, Support1, Timer1, Trace1};
use crate::text::c_string;
use crate::{Error, Result, Status, trace};

/// The backends that a plugin offers.
pub trait Plugin {
    /// One entry for each.
    const BACKENDS: &'static [Entry];
}

/// The table of that name, its layout, or null.
///
/// # Safety
/// `name` is a string that ends in NUL.
pub unsafe fn query<P: Plugin>(name: *const c_char) -> *const c_void {
    fn answer<T: StableAbi>(table: &'static T, wants_layout: bool) -> *const c_void {
        if wants_layout { ptr::from_ref(T::LAYOUT).cast() } else { ptr::from_ref(table).cast() }
    }
    // SAFETY: the caller passes a string that ends in NUL.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let layout_of = name.strip_prefix(abi::LAYOUT_PREFIX.as_bytes());
    match layout_of.unwrap_or(name) {
        table if table == abi::CORE_1.to_bytes() => {
            answer(const { &core::<P>() }, layout_of.is_some())
        }
        table if table == abi::TIMER_1.to_bytes() => answer(&TIMER, layout_of.is_some()),
        table if table == abi::TRACE_1.to_bytes() => answer(&TRACE, layout_of.is_some()),
        table if table == abi::MODEL_1.to_bytes() => answer(&MODEL, layout_of.is_some()),
        table if table == abi::SUPPORT_1.to_bytes() => answer(&SUPPORT, layout_of.is_some()),
        table if table == abi::CONVOLUTION_1.to_bytes() => {
            answer(&CONVOLUTION, layout_of.is_some())
        }
        _ => ptr::null(),
    }
}

const fn core<P: Plugin>() -> Core1 {
    Core1 {
        describe: Some(describe::<P>),
        devices: Some(devices::<P>),
        open: Some(open::<P>),
        alloc: Some(alloc),
        write: Some(write),
        read: Some(read),
        prepare: Some(prepare),
        enqueue: Some(enqueue),
        sync: Some(sync),
        release: Some(release),
        free: Some(free),
        close: Some(close),
    }
}

static TIMER: Timer1 = Timer1 { start: Some(start), stop: Some(stop), elapsed: Some(elapsed) };

static TRACE: Trace1 = Trace1 { set: Some(trace::set) };

static SUPPORT: Support1 = Support1 { supports: Some(supports) };

static CONVOLUTION: Convolution1 = Convolution1 { transform_tile: Some(transform_tile) };

/// [`guard`] for a call on an open session.
pub(super) unsafe fn with(
    session: *mut c_void,
    reply: *const Reply,
    call: impl FnOnce(&mut dyn Session) -> Result<()>,
) -> Status {
    // SAFETY: `session` came from `open`, and the host calls from one thread.
    unsafe { guard(reply, || call(&mut **session.cast::<Box<dyn Session>>())) }
}

fn entry<P: Plugin>(name: &str) -> Result<&'static Entry> {
    let found = P::BACKENDS.iter().find(|entry| entry.name == name);
    found.ok_or_else(|| Error::unavailable(format!("this plugin has no backend `{name}`")))
}

unsafe extern "C" fn describe<P: Plugin>(reply: *const Reply) -> Status {
    for entry in P::BACKENDS {
        let [name, version, about] = [entry.name, entry.version, entry.about].map(c_string);
        // SAFETY: the reply is valid during the call.
        unsafe { ((*reply).backend)(reply, name.as_ptr(), version.as_ptr(), about.as_ptr()) };
    }
    Status::OK
}

unsafe extern "C" fn devices<P: Plugin>(backend: *const c_char, reply: *const Reply) -> Status {
    // SAFETY: the backend's name ends in NUL, the reply is valid during the call, and each device's name lives until
    // the reply has copied it.
    unsafe {
        guard(reply, || {
            for device in (entry::<P>(&decode::text(backend))?.devices)()? {
                let name = c_string(&device.name);
                ((*reply).device)(reply, name.as_ptr(), device.kind, device.memory_bytes);
            }
            Ok(())
        })
    }
}

unsafe extern "C" fn open<P: Plugin>(
    backend: *const c_char,
    options: *const abi::Setting,
    option_count: usize,
    session: *mut *mut c_void,
    reply: *const Reply,
) -> Status {
    // SAFETY: the host passes `option_count` settings, strings that end in NUL, room for a handle in `session`, and a
    // reply that is valid during the call. Each fact's strings live until the reply has copied them.
    unsafe {
        guard(reply, || {
            let options = decode::options(decode::list(options, option_count));
            let opened = (entry::<P>(&decode::text(backend))?.open)(&options)?;
            for (key, value) in opened.facts() {
                ((*reply).fact)(reply, c_string(&key).as_ptr(), c_string(&value).as_ptr());
            }
            *session = Box::into_raw(Box::new(opened)).cast();
            Ok(())
        })
    }
}

unsafe extern "C" fn alloc(
    session: *mut c_void,
    bytes: usize,
    buffer: *mut *mut c_void,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`, `buffer` has room for a handle, and the reply is valid during the call.
    unsafe { with(session, reply, |open| open.alloc(bytes).map(|id| *buffer = decode::handle(id))) }
}

unsafe extern "C" fn write(
    session: *mut c_void,
    buffer: *mut c_void,
    offset: usize,
    data: *const c_void,
    bytes: usize,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`. The reply, and `bytes` readable bytes at `data`, last for the call.
    unsafe {
        let data = decode::list(data.cast(), bytes);
        with(session, reply, |open| open.write(decode::buffer(buffer), offset, data))
    }
}

unsafe extern "C" fn read(
    session: *mut c_void,
    buffer: *mut c_void,
    offset: usize,
    data: *mut c_void,
    bytes: usize,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`, and the reply is valid during the call. The host lends `bytes` writable bytes
    // at `data`, and does not use them until this returns.
    unsafe {
        let data = std::slice::from_raw_parts_mut(data.cast(), bytes);
        with(session, reply, |open| open.read(decode::buffer(buffer), offset, data))
    }
}

unsafe extern "C" fn prepare(
    session: *mut c_void,
    steps: *const abi::Step,
    step_count: usize,
    prepared: *mut *mut c_void,
    failed_step: *mut usize,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`. The reply, `step_count` steps and all that they point to last for the call,
    // and `prepared` and `failed_step` can be written.
    unsafe {
        with(session, reply, |open| {
            let steps = decode::list(steps, step_count).iter().enumerate();
            let list = steps
                .map(|(index, step)| decode::step(step).map_err(|error| error.at_step(index)))
                .collect::<Result<Vec<_>>>()
                .and_then(|steps| open.prepare(&steps))
                .inspect_err(|error| *failed_step = error.step.unwrap_or(0))?;
            *prepared = Box::into_raw(Box::new(list)).cast();
            Ok(())
        })
    }
}

unsafe extern "C" fn supports(
    session: *mut c_void,
    step: *const abi::Step,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`, and the host keeps the step and its lists alive for the call.
    unsafe { with(session, reply, |open| open.supports(&decode::step(&*step)?)) }
}

unsafe extern "C" fn transform_tile(
    session: *mut c_void,
    step: *const abi::Step,
    tile: *mut u32,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`, and the host keeps the step, its lists and `tile` alive for the call.
    unsafe {
        with(session, reply, |open| {
            *tile = open.transform_tile(&decode::step(&*step)?).try_into().unwrap_or(u32::MAX);
            Ok(())
        })
    }
}

unsafe extern "C" fn enqueue(
    session: *mut c_void,
    prepared: *mut c_void,
    repeat: u64,
    reply: *const Reply,
) -> Status {
    // SAFETY: `prepared` came from `prepare`, and has not been released.
    unsafe { (*session.cast::<Box<dyn Session>>()).enqueue(&mut *prepared.cast(), repeat, reply) }
}

unsafe extern "C" fn sync(session: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: `session` came from `open` and has not been closed, and the reply is valid during the call.
    unsafe { with(session, reply, |open| open.sync()) }
}

unsafe extern "C" fn release(_: *mut c_void, prepared: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: `prepared` came from `prepare`, and the host does not use it again.
    unsafe { drop_boxed::<List>(prepared, reply) }
}

unsafe extern "C" fn free(
    session: *mut c_void,
    buffer: *mut c_void,
    reply: *const Reply,
) -> Status {
    let free = |open: &mut dyn Session| {
        open.free(decode::buffer(buffer));
        Ok(())
    };
    // SAFETY: `session` came from `open` and has not been closed, and the reply is valid during the call.
    unsafe { with(session, reply, free) }
}

unsafe extern "C" fn close(session: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: `session` came from `open`, and the host does not use it again.
    unsafe { drop_boxed::<Box<dyn Session>>(session, reply) }
}

pub(super) unsafe fn drop_boxed<T>(handle: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: the caller gives up a handle that came from `Box::<T>::into_raw`.
    unsafe {
        guard(reply, || {
            drop(Box::from_raw(handle.cast::<T>()));
            Ok(())
        })
    }
}

unsafe extern "C" fn start(session: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: `session` came from `open` and has not been closed, and the reply is valid during the call.
    unsafe { with(session, reply, |open| open.start_timer()) }
}

unsafe extern "C" fn stop(session: *mut c_void, reply: *const Reply) -> Status {
    // SAFETY: `session` came from `open` and has not been closed, and the reply is valid during the call.
    unsafe { with(session, reply, |open| open.stop_timer()) }
}

unsafe extern "C" fn elapsed(
    session: *mut c_void,
    nanoseconds: *mut u64,
    reply: *const Reply,
) -> Status {
    // SAFETY: `session` came from `open`, `nanoseconds` can be written, and the reply is valid during the call.
    unsafe {
        with(session, reply, |open| {
            open.elapsed().map(|time| *nanoseconds = time.as_nanos() as u64)
        })
    }
}

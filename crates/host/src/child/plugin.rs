//! Loads a plugin, and checks its tables before anything calls through them.

use std::error::Error as _;
use std::ffi::{CStr, CString};
use std::path::Path;

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use abi_stable::type_layout::TypeLayout;
use etalon_core::abi::{self, Convolution1, Core1, Model1, Query, Support1, Timer1, Trace1};
use etalon_core::{Device, Error, Result};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::elf;
use super::encode::c_string;
use super::reply::Replies;
use crate::{BRIDGED_BACKEND, Description, Source, is_python};

/// The plugin that is linked into the worker.
#[derive(Clone, Copy)]
pub(super) struct BuiltIn {
    pub(super) query: Query,
    /// Only the bridge to Python has one.
    pub(super) collect: Option<fn() -> Result<()>>,
}

/// The tables of a loaded plugin, none of whose entries is null.
#[derive(Clone, Copy)]
pub(super) struct Plugin {
    pub(super) core: &'static Core1,
    pub(super) timer: Option<&'static Timer1>,
    pub(super) trace: Option<&'static Trace1>,
    pub(super) model: Option<&'static Model1>,
    pub(super) support: Option<&'static Support1>,
    pub(super) convolution: Option<&'static Convolution1>,
    /// Fetches the outputs that a Python function has returned.
    pub(super) collect: Option<fn() -> Result<()>>,
}

/// The name of the first null entry among these.
macro_rules! first_null {
    ($table:expr, $($entry:ident),+) => {
        [$((stringify!($entry), $table.$entry.is_none())),+].into_iter().find(|e| e.1).map(|e| e.0)
    };
}

/// Calls an entry of a [`Plugin`]'s table with a reply as the last argument.
macro_rules! call {
    ($replies:expr, $entry:expr $(, $argument:expr)*) => {
        $replies.status($entry.expect("checked at load")($($argument,)* $replies.pointer()))
    };
}
pub(super) use call;

impl Plugin {
    pub(super) fn load(source: &Source, built_in: BuiltIn) -> Result<Plugin> {
        let query = match source {
            Source::File(path) if !is_python(path) => {
                elf::inspect(path).and_then(|()| entry_point(path))
            }
            _ => Ok(built_in.query),
        };
        let plugin = query.and_then(Plugin::from_query);
        let plugin = plugin.map_err(|why| Error::unavailable(format!("the file {why}")))?;
        Ok(Plugin { collect: built_in.collect, ..plugin })
    }

    /// The name by which the tables know a backend.
    pub(super) fn name_of(self, backend: &str) -> Result<CString> {
        c_string(if self.collect.is_some() { BRIDGED_BACKEND } else { backend })
    }

    fn from_query(query: Query) -> Result<Plugin, String> {
        let core: &Core1 = table(query, abi::CORE_1)?
            .ok_or("has no table `core.1`; `etalon_query` must return one for that name")?;
        let timer: Option<&Timer1> = table(query, abi::TIMER_1)?;
        let trace: Option<&Trace1> = table(query, abi::TRACE_1)?;
        let model: Option<&Model1> = table(query, abi::MODEL_1)?;
        let support: Option<&Support1> = table(query, abi::SUPPORT_1)?;
        let convolution: Option<&Convolution1> = table(query, abi::CONVOLUTION_1)?;
        let null = first_null!(
            core, describe, devices, open, alloc, write, read, prepare, enqueue, sync, release,
            free, close
        );
        let null = null.or(timer.and_then(|timer| first_null!(timer, start, stop, elapsed)));
        let null =
            null.or(
                model.and_then(|model| first_null!(model, load, feed, run, fetch, profile, unload))
            );
        let null = null.or(support.and_then(|support| first_null!(support, supports)));
        let null = null.or(convolution.and_then(|table| first_null!(table, transform_tile)));
        match null.or(trace.and_then(|trace| first_null!(trace, set))) {
            Some(entry) => Err(format!("leaves `{entry}` null in a table; set every entry")),
            None => Ok(Plugin { core, timer, trace, model, support, convolution, collect: None }),
        }
    }

    pub(super) fn describe(self) -> Result<Vec<Description>> {
        let replies = Replies::new();
        // SAFETY: the entry takes only the reply.
        unsafe { call!(replies, self.core.describe) }?;
        Ok(replies.take().backends)
    }

    pub(super) fn devices(self, backend: &str) -> Result<Vec<Device>> {
        let (replies, backend) = (Replies::new(), self.name_of(backend)?);
        // SAFETY: the name outlives the call.
        unsafe { call!(replies, self.core.devices, backend.as_ptr()) }?;
        Ok(replies.take().devices)
    }
}

fn entry_point(path: &Path) -> Result<Query, String> {
    // SAFETY: none can be had, since this runs the plugin's code. That is why it is in a worker.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
        .map_err(|error| explain(path, &error.source().unwrap_or(&error).to_string()))?;
    // SAFETY: the symbol has this type by the contract of a plugin.
    let query = unsafe { library.get::<Query>(abi::QUERY_SYMBOL) }.map(|symbol| *symbol);
    // Never unloaded: its threads and thread-locals would outlive its code.
    library.into_raw();
    query.map_err(|_| {
        "does not export `etalon_query`; call `export_backend!` in Rust, or define it as in \
         etalon.h (a BLAS library is not a plugin: use -b cblas:lib=PATH)"
            .to_owned()
    })
}

/// Adds the remedy to a message of the dynamic loader.
fn explain(path: &Path, message: &str) -> String {
    let message = message.strip_prefix(&format!("{}: ", path.display())).unwrap_or(message);
    if let Some((missing, _)) = message.split_once(": cannot open shared object file") {
        format!(
            "needs {missing}, which was not found; install it, or add its folder to LD_LIBRARY_PATH"
        )
    } else if let Some((_, symbol)) = message.split_once("undefined symbol: ") {
        format!(
            "needs the symbol {symbol}, which nothing defines; link it to the library that does"
        )
    } else {
        format!("cannot be loaded: {message}; build it again on this machine")
    }
}

/// The table of that name. If the plugin hands over its layout too, that must match ours.
fn table<T: StableAbi>(query: Query, name: &CStr) -> Result<Option<&'static T>, String> {
    let shown = name.to_string_lossy();
    let layout_name = CString::new(format!("{}{shown}", abi::LAYOUT_PREFIX)).expect("no NUL");
    // SAFETY: by the contract of a plugin, each answer is null or a static of the type asked for.
    let layout = unsafe { query(layout_name.as_ptr()).cast::<TypeLayout>().as_ref() };
    if let Some(Err(mismatch)) = layout.map(|theirs| check_layout_compatibility(T::LAYOUT, theirs))
    {
        // The whole message runs to hundreds of lines.
        let whole = mismatch.to_string();
        let cause = whole.lines().find_map(|line| line.trim().strip_prefix("Error:"));
        return Err(format!(
            "has another layout for the table `{shown}` ({}); build it against an unmodified \
             etalon-core 1.x",
            cause.unwrap_or("it differs").trim()
        ));
    }
    // SAFETY: a plugin answers a table's name with null or a static of that table's type. If it gave a layout, that has
    // matched `T`'s.
    Ok(unsafe { query(name.as_ptr()).cast::<T>().as_ref() })
}

//! A backend for Etalon, with a module for each op.

mod @module@;

use etalon_core::{Backend, Buffers, HostBuffer, Options, Result, Step};

/// Keep here what lasts a whole run, such as a pool of threads.
struct Mine;

/// A prepared step. Only calls of it are timed.
type Call = Box<dyn FnMut(&mut Buffers<HostBuffer>)>;

impl Backend for Mine {
    const NAME: &str = "@name@";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const ABOUT: &str = "plain loops in Rust";
    type Buffer = HostBuffer;
    type Prepared = Call;

    fn open(_: &Options) -> Result<Self> {
        Ok(Mine)
    }

    fn prepare(&mut self, step: &Step, _: &Buffers<HostBuffer>) -> Result<Call> {
        match step.op() {
            "@op@" => @module@::prepare(step),
            _ => Err(step.unsupported()),
        }
    }

    fn run(&mut self, call: &mut Call, buffers: &mut Buffers<HostBuffer>) -> Result<()> {
        call(buffers);
        Ok(())
    }
}

etalon_core::export_backend!(Mine);

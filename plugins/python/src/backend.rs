//! The file that the interpreter was started with, as a [`Backend`].

use std::ptr;

use etalon_core::{Backend, Buffer, Buffers, Device, Dtype, Error, Facts, Options, Result, Step};
use etalon_host::BRIDGED_BACKEND;
use etalon_ops::widening;
use serde_json::{Value, from_value, json};

use crate::interpreter::{self, ask};
use crate::{step, user_ops};

pub struct Python {
    threads: usize,
    facts: Facts,
    /// A list, and how often it has been enqueued. One loop in Python makes those calls, in `sync`.
    queued: Option<(u64, u64)>,
}

/// Python owns it, so that an array which a backend keeps stays valid.
pub struct Memory {
    id: u64,
    /// Null on a device.
    address: *mut u8,
}

/// A whole list of steps.
pub struct List(u64);

pub fn collect() -> Result<()> {
    ask("collect", json!([])).map(drop)
}

impl Buffer<Python> for Memory {
    fn alloc(_: &mut Python, bytes: usize) -> Result<Memory> {
        let (id, address) = from_value(ask("alloc", json!([bytes]))?).map_err(Error::failed)?;
        Ok(Memory { id, address: ptr::with_exposed_provenance_mut(address) })
    }

    fn write(&mut self, _: &mut Python, offset: usize, data: &[u8]) -> Result<()> {
        if self.address.is_null() {
            let arguments = json!([self.id, offset, data.as_ptr().expose_provenance(), data.len()]);
            return ask("upload", arguments).map(drop);
        }
        // SAFETY: the mapping lasts until `drop`, and the host keeps the range inside it.
        unsafe { ptr::copy(data.as_ptr(), self.address.add(offset), data.len()) };
        Ok(())
    }

    fn read(&self, _: &mut Python, offset: usize, data: &mut [u8]) -> Result<()> {
        if self.address.is_null() {
            let arguments =
                json!([self.id, offset, data.as_mut_ptr().expose_provenance(), data.len()]);
            return ask("download", arguments).map(drop);
        }
        // SAFETY: the mapping lasts until `drop`, and the host keeps the range inside it.
        unsafe { ptr::copy(self.address.add(offset), data.as_mut_ptr(), data.len()) };
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // It only forgets a number.
        let _ = ask("free", json!([self.id]));
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // It only forgets a number.
        let _ = ask("release", json!([self.0]));
    }
}

fn described(step: &Step, buffers: &Buffers<Memory>) -> Result<Value> {
    step::describe(step, |buffer| buffers.get(buffer).id)
}

impl Backend for Python {
    const NAME: &str = BRIDGED_BACKEND;
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const ABOUT: &str = "a Python file";
    const LOW_PRECISION: &[Dtype] = widening::DTYPES;
    type Buffer = Memory;
    type Prepared = List;

    fn devices() -> Result<Vec<Device>> {
        ask("inspect", json!([step::function_names(), user_ops::models()]))
            .map(|_| vec![Device::host()])
    }

    fn open(options: &Options) -> Result<Python> {
        let threads = options.threads()?;
        options.get::<String>("python")?;
        let known = ask("load", json!([step::function_names(), user_ops::models(), threads]))?;
        let mut given = serde_json::Map::new();
        for name in from_value::<Vec<String>>(known).map_err(Error::failed)? {
            given.extend(options.get::<String>(&name)?.map(|value| (name, value.into())));
        }
        let facts = from_value(ask("configure", json!([given]))?).map_err(Error::failed)?;
        Ok(Python { threads, facts, queued: None })
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn facts(&self) -> Facts {
        self.facts.clone()
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<Memory>) -> Result<List> {
        Ok(self.prepare_list(std::slice::from_ref(step), buffers)?.remove(0))
    }

    fn prepare_list(&mut self, steps: &[Step], buffers: &Buffers<Memory>) -> Result<Vec<List>> {
        let list = List(from_value(ask("new_list", json!([steps.len()]))?).map_err(Error::failed)?);
        for (index, step) in steps.iter().enumerate() {
            let added =
                described(step, buffers).and_then(|step| ask("append", json!([list.0, step])));
            added.map_err(|error| error.at_step(index))?;
        }
        Ok(vec![list])
    }

    fn supports(&mut self, step: &Step, buffers: &Buffers<Memory>) -> Result<()> {
        ask("supports", json!([described(step, buffers)?])).map(drop)
    }

    fn run(&mut self, List(list): &mut List, _: &mut Buffers<Memory>) -> Result<()> {
        match &mut self.queued {
            Some((queued, count)) if queued == list => *count += 1,
            other => other
                .replace((*list, 1))
                .map_or(Ok(()), |(earlier, count)| interpreter::run(earlier, count))?,
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        // Also with nothing to run, so that the host can measure the way in and out.
        let (list, count) = self.queued.take().unwrap_or_default();
        interpreter::run(list, count)
    }
}

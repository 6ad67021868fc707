use std::path::PathBuf;

use etalon_core::library::{bind_openmp_threads, steering};
use etalon_core::{Backend, Buffers, Dtype, Facts, Options, Result, Step};

use crate::api::call;
use crate::buffer::Buffer;
use crate::device::{self, Device};
use crate::graph::{Compiled, Graph, Math};
use crate::{library, ops};

/// Variables with these prefixes steer the library, or the OpenMP runtime below it.
const STEERING: [&str; 4] = ["GGML_", "OMP_", "GOMP_", "KMP_"];

pub struct Ggml {
    device: Device,
    math: Math,
}

impl Ggml {
    fn graph<'a>(&'a self, step: &Step, buffers: &'a Buffers<Buffer>) -> Result<Graph<'a>> {
        let graph = Graph::new(&self.device, self.math, buffers, 1)?;
        ops::add(&graph, step).map(|()| graph)
    }
}

impl etalon_core::Buffer<Ggml> for Buffer {
    fn alloc(ggml: &mut Ggml, bytes: usize) -> Result<Buffer> {
        Buffer::new(&ggml.device, bytes)
    }

    fn write(&mut self, ggml: &mut Ggml, offset: usize, data: &[u8]) -> Result<()> {
        self.set(&ggml.device, offset, data);
        Ok(())
    }

    fn read(&self, ggml: &mut Ggml, offset: usize, data: &mut [u8]) -> Result<()> {
        self.get(&ggml.device, offset, data);
        Ok(())
    }
}

impl Backend for Ggml {
    const NAME: &str = "ggml";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const ABOUT: &str = "ggml, with weights repacked as in llama.cpp; lib=DIR, device=NAME, math";
    const LOW_PRECISION: &[Dtype] = etalon_ops::widening::DTYPES;
    type Buffer = Buffer;
    type Prepared = Compiled;

    fn devices() -> Result<Vec<etalon_core::Device>> {
        Ok(device::list(&library::load(None)?.api).into_iter().map(|(_, device)| device).collect())
    }

    fn open(options: &Options) -> Result<Ggml> {
        let (lib, wanted) = (options.get::<PathBuf>("lib")?, options.get::<String>("device")?);
        let (math, threads) = (options.get("math")?.unwrap_or(Math(None)), options.threads()?);
        // SAFETY: the worker has no other thread that uses the environment before a library is loaded.
        unsafe { bind_openmp_threads() };
        // Before ggml adds variables of its own.
        let variables = steering(&STEERING);
        // SAFETY: no library has started a thread yet. A failed assertion would otherwise attach gdb to the worker.
        unsafe { std::env::set_var("GGML_NO_BACKTRACE", "1") };
        let mut device = Device::open(library::load(lib.as_deref())?, wanted.as_deref(), threads)?;
        device.facts.extend(variables);
        Ok(Ggml { device, math })
    }

    fn threads(&self) -> usize {
        self.device.threads
    }

    fn facts(&self) -> Facts {
        self.device.facts.clone()
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<Buffer>) -> Result<Compiled> {
        self.graph(step, buffers)?.finish()
    }

    /// On the CPU a list is one graph, as a model is in llama.cpp: threads start once, and the steps share their
    /// temporaries. No edge joins two steps, so a device that may reorder nodes gets a graph for each.
    fn prepare_list(&mut self, steps: &[Step], buffers: &Buffers<Buffer>) -> Result<Vec<Compiled>> {
        let (mut all, mut done) = (Vec::new(), 0);
        while done < steps.len() {
            let together = if self.device.is_cpu { &steps[done..] } else { &steps[done..=done] };
            let graph = Graph::new(&self.device, self.math, buffers, together.len())?;
            for step in together.iter().take_while(|_| !graph.is_full()) {
                ops::add(&graph, step).map_err(|error| error.at_step(done))?;
                done += 1;
            }
            all.push(graph.finish().map_err(|error| error.at_step(done - 1))?);
        }
        Ok(all)
    }

    fn supports(&mut self, step: &Step, buffers: &Buffers<Buffer>) -> Result<()> {
        self.graph(step, buffers).map(drop)
    }

    fn run(&mut self, step: &mut Compiled, _: &mut Buffers<Buffer>) -> Result<()> {
        step.run(&self.device)
    }

    fn sync(&mut self) -> Result<()> {
        call!(self.device.api.backend_synchronize, self.device.backend.raw);
        Ok(())
    }
}

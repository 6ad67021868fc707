//! Etalon's own kernels as [`Routines`]: plans each step, and compiles what the plan launches.

use std::collections::HashMap;
use std::rc::{Rc, Weak};

use etalon_core::{Buffers, Facts, Options, Result, Step};

use crate::cache::Cache;
use crate::launch::{Plan, Storage};
use crate::{Argument, Dialect, Kernel, Launch, Memory, Profile, Queue, Routines, plans};

/// Compiles and launches kernels through one API.
pub trait Compiler: Sized + 'static {
    /// The backend's name.
    const NAME: &'static str;
    /// One line about the backend.
    const ABOUT: &'static str;
    /// The language that it takes.
    const DIALECT: Dialect;
    /// Where launches go.
    type Queue: Queue;
    /// A kernel that has been loaded onto the device.
    type Program;
    /// A launch with its arguments set.
    type Bound;

    /// Fails if the compiler is not on this machine.
    fn probe() -> Result<()>;
    /// As [`Routines::before_driver`].
    fn before_driver() {}
    /// Starts the compiler. `flags` are the user's own options for it.
    fn open(queue: &Self::Queue, options: &Options, flags: &str) -> Result<Self>;
    /// What plans need to know of the device.
    fn profile(&self) -> Profile;
    /// All that decides what a source compiles to, beyond the queue's facts. The cache is keyed by both.
    fn facts(&self) -> Facts;
    /// Compiles and loads a source. Also gives a binary that [`load`](Compiler::load) takes.
    fn compile(
        &self,
        queue: &Self::Queue,
        name: &str,
        source: &str,
    ) -> Result<(Self::Program, Vec<u8>)>;
    /// Loads a binary.
    fn load(&self, queue: &Self::Queue, name: &str, binary: &[u8]) -> Result<Self::Program>;
    /// Sets a launch's arguments. The program and the memory outlive the result.
    fn bind(
        &self,
        program: &Self::Program,
        launch: &Launch<&<Self::Queue as Queue>::Memory>,
    ) -> Result<Self::Bound>;
    /// Puts a launch in the queue.
    fn launch(&self, queue: &Self::Queue, bound: &mut Self::Bound) -> Result<()>;
}

/// Every op, by the kernels of this crate.
pub struct Kernels<C: Compiler> {
    programs: HashMap<Kernel, C::Program>,
    pub(crate) compiler: C,
    cache: Option<Cache>,
    /// The latest of each piece of scratch memory. Steps run in order and keep nothing in it, so they share it.
    scratch: Vec<(usize, Weak<<C::Queue as Queue>::Memory>)>,
}

/// The launches of a step, and the memory that they pass partial results through.
pub struct Prepared<C: Compiler> {
    launches: Vec<C::Bound>,
    _scratch: Vec<Rc<<C::Queue as Queue>::Memory>>,
}

impl<C: Compiler> Routines for Kernels<C> {
    const NAME: &'static str = C::NAME;
    const ABOUT: &'static str = C::ABOUT;
    const LOW_PRECISION: bool = true;
    type Queue = C::Queue;
    type Prepared = Prepared<C>;

    fn probe() -> Result<()> {
        C::probe()
    }

    fn before_driver() {
        C::before_driver();
    }

    fn open(queue: &C::Queue, options: &Options) -> Result<Self> {
        let flags = options.get::<String>("flags")?.unwrap_or_default();
        let compiler = C::open(queue, options, &flags)?;
        let target = format!("{:?}", (&queue.device().name, queue.facts(), compiler.facts()));
        let cache =
            options.get("cache")?.unwrap_or(true).then(|| Cache::for_user(&target)).flatten();
        Ok(Kernels { programs: HashMap::new(), compiler, cache, scratch: Vec::new() })
    }

    fn facts(&self, _: &C::Queue) -> Facts {
        self.compiler.facts()
    }

    fn measurements(&self, queue: &mut C::Queue, options: &Options) -> Result<Facts> {
        if options.get("peaks")?.unwrap_or(false) { self.peaks(queue) } else { Ok(Facts::new()) }
    }

    fn prepare(
        &mut self,
        queue: &C::Queue,
        step: &Step,
        buffers: &Buffers<Memory<C::Queue>>,
    ) -> Result<Prepared<C>> {
        let Plan { launches, scratch, .. } = plans::plan(step, self.compiler.profile())?;
        let scratch = scratch.into_iter().enumerate();
        let scratch = scratch.map(|(index, bytes)| self.scratch(queue, index, bytes));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        let mut bound = Vec::new();
        for Launch { kernel, groups, arguments } in launches {
            if !self.programs.contains_key(&kernel) {
                self.programs.insert(kernel.clone(), self.program(queue, &kernel)?);
            }
            let resolve = |argument| match argument {
                Argument::Memory(Storage::Buffer(id)) => Argument::Memory(&buffers.get(id).0),
                Argument::Memory(Storage::Scratch(index)) => Argument::Memory(&*scratch[index]),
                Argument::Value(value) => Argument::Value(value),
            };
            let launch =
                Launch { kernel, groups, arguments: arguments.into_iter().map(resolve).collect() };
            bound.push(self.compiler.bind(&self.programs[&launch.kernel], &launch)?);
        }
        Ok(Prepared { launches: bound, _scratch: scratch })
    }

    fn supports(&mut self, _: &C::Queue, step: &Step, _: &Buffers<Memory<C::Queue>>) -> Result<()> {
        plans::plan(step, self.compiler.profile()).map(drop)
    }

    fn run(&self, queue: &C::Queue, step: &mut Prepared<C>) -> Result<()> {
        step.launches.iter_mut().try_for_each(|launch| self.compiler.launch(queue, launch))
    }
}

impl<C: Compiler> Kernels<C> {
    /// A piece of at least this size.
    fn scratch(
        &mut self,
        queue: &C::Queue,
        index: usize,
        bytes: usize,
    ) -> Result<Rc<<C::Queue as Queue>::Memory>> {
        self.scratch.resize_with(self.scratch.len().max(index + 1), Default::default);
        let (size, latest) = &mut self.scratch[index];
        *size = match latest.upgrade() {
            Some(shared) if bytes <= *size => return Ok(shared),
            // A decoder's steps need more with each token, and the earlier ones keep what they have.
            Some(_) => bytes.max(2 * *size),
            None => bytes.max(1),
        };
        let memory = Rc::new(queue.alloc(*size)?);
        *latest = Rc::downgrade(&memory);
        Ok(memory)
    }

    pub(crate) fn program(&self, queue: &C::Queue, kernel: &Kernel) -> Result<C::Program> {
        let source = kernel.source(C::DIALECT);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(&source));
        // A driver may refuse what it built itself, after an update that kept its version.
        if let Some(Ok(program)) =
            cached.map(|binary| self.compiler.load(queue, kernel.name, &binary))
        {
            return Ok(program);
        }
        let (program, binary) = self.compiler.compile(queue, kernel.name, &source)?;
        if let Some(Err(why)) = self.cache.as_ref().map(|cache| cache.put(&source, &binary)) {
            eprintln!("{} was not cached: {why}", kernel.name);
        }
        Ok(program)
    }
}

//! The variables that make a recorded program use another backend.

use etalon_results::ProgramInfo;

use super::Workload;

impl Workload<'_> {
    /// What to put before the program's command; empty for the backend that it has. None if no setting does it.
    pub(super) fn switch(&self, at: usize) -> Option<String> {
        let (backend, ProgramInfo { library, symbols, threads, .. }) =
            (&self.run.backends[at], self.info.program.as_ref()?);
        let file = backend.facts.get("library")?;
        let mut words = Vec::new();
        let is_same = Some(file) == library.as_ref();
        if !is_same {
            let bits = |at: usize| self.run.backends[at].facts.get("integer_bits");
            // Some builds have 64-bit integers under the usual names.
            let is_alike = self.as_recorded().is_none_or(|own| bits(own) == bits(at));
            // The dynamic linker would split its path at these.
            let file = self
                .info
                .preloads
                .get(&backend.label)
                .filter(|own| is_alike && !own.contains([' ', ':']))?;
            words.push(format!("LD_PRELOAD={}", shlex::try_quote(file).ok()?));
        }
        let name = file.rsplit('/').next().unwrap_or_default();
        // oneMKL returns a complex number as Intel's compiler does, unless it is told otherwise.
        if !is_same
            && name.contains("mkl")
            && symbols.iter().any(|own| own.ends_with("dotc_") || own.ends_with("dotu_"))
        {
            words.push("MKL_INTERFACE_LAYER=GNU,LP64".to_owned());
        }
        if !is_same || threads.is_some_and(|own| own != backend.threads_requested) {
            let vendor = ["mkl", "blis", "openblas"]
                .into_iter()
                .find(|own| name.contains(own))
                .unwrap_or("omp");
            words.push(format!(
                "{}_NUM_THREADS={}",
                vendor.to_uppercase(),
                backend.threads_requested
            ));
        }
        Some(words.join(" "))
    }
}

//! From `-b`, `--require`, `--threads` and `--baseline` to the backends of a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use etalon_host::{Catalog, Launcher, Offer, Rejected, Source, is_python};
use etalon_ops::suggestion;

use crate::{Error, Spec};

/// The backends that the user asked for.
#[derive(Clone, Debug, Default)]
pub struct BackendRequest {
    /// If empty, all that are usable.
    pub specs: Vec<Spec>,
    /// Backends, by name or label, whose absence is a failure.
    pub required: Vec<String>,
    /// The backend, by label, spec or name, that speed-ups are against; the first if none.
    pub baseline: Option<String>,
    /// Where plugins are looked for.
    pub folders: Vec<PathBuf>,
}

/// A backend with its options.
#[derive(Clone, Debug)]
pub struct BackendChoice {
    pub(crate) label: String,
    pub(crate) spec: Spec,
    pub(crate) offer: Offer,
    /// What runs the steps of a model that it lacks.
    pub(crate) rest: Option<Offer>,
    /// Whether the user asked for it, so that the run fails if it measures nothing.
    pub(crate) named: bool,
    /// The label of the backend that it is one setting of, if `-o` has made it.
    pub(crate) setting_of: Option<String>,
}

/// The backends of a run.
#[derive(Clone, Debug, Default)]
pub struct BackendSet {
    /// Those that will run.
    pub choices: Vec<BackendChoice>,
    /// Those that were asked for and cannot, each with the reason.
    pub missing: BTreeMap<String, String>,
    /// Unusable files and backends that nobody asked for, each with the reason.
    pub skipped: Vec<(String, String)>,
    /// How to get more, if that may be wanted.
    pub hint: Option<&'static str>,
    /// The baseline's label.
    pub(crate) baseline: Option<String>,
}

impl BackendSet {
    /// Finds the backends. Only mistakes in the arguments are errors; see `missing` for the rest.
    pub fn find(launcher: &Launcher, wanted: &BackendRequest) -> Result<BackendSet, Error> {
        let needs_catalog = wanted.specs.is_empty()
            || !wanted.specs.iter().all(|spec| spec.is_path() && spec.rest().is_none())
            || !wanted.required.is_empty();
        let catalog = if needs_catalog {
            Catalog::discover(launcher, &wanted.folders)
        } else {
            Catalog::default()
        };
        let mut set = BackendSet::default();
        for spec in &wanted.specs {
            if spec.is_path() {
                set.add_file(launcher, spec)?
            } else {
                set.add_named(&catalog, spec)
            }
        }
        if wanted.specs.is_empty() {
            set.add_usable(launcher, &catalog);
        }
        for name in &wanted.required {
            let mut present =
                set.choices.iter_mut().filter(|choice| choice.answers_to(name)).peekable();
            if present.peek().is_some() {
                present.for_each(|choice| choice.named = true);
            } else if let Some(at) = set.skipped.iter().position(|(skipped, _)| skipped == name) {
                set.missing.extend([set.skipped.remove(at)]);
            } else if !set.missing.contains_key(name) {
                set.add_named(&catalog, &Spec::named(name));
            }
        }
        set.hint = catalog
            .hint()
            .filter(|_| wanted.specs.is_empty() || needs_catalog && !set.missing.is_empty());
        set.choices
            .iter_mut()
            .try_for_each(|choice| choice.find_rest(&catalog, &wanted.folders))?;
        set.make_labels_unique()?;
        set.choose_baseline(wanted.baseline.as_deref())?;
        Ok(set)
    }

    /// The one of them that a spec is just the label of, or else the backend that it stands for.
    pub fn choose(
        &self,
        launcher: &Launcher,
        spec: &Spec,
        folders: Vec<PathBuf>,
    ) -> Result<BackendChoice, Error> {
        if let Some(own) = self.choices.iter().find(|choice| choice.label == spec.to_string()) {
            return Ok(own.clone());
        }
        let wanted =
            BackendRequest { specs: vec![spec.clone()], folders, ..BackendRequest::default() };
        let BackendSet { mut choices, mut missing, .. } = BackendSet::find(launcher, &wanted)?;
        match missing.pop_first() {
            Some((backend, reason)) => Err(Error::Missing { backend, reason }),
            None => Ok(choices.swap_remove(0)),
        }
    }

    /// Puts a backend first, as the baseline unless the user has named one. Its absence is only noted.
    pub fn offer_baseline(
        &mut self,
        launcher: &Launcher,
        spec: &Spec,
        folders: Vec<PathBuf>,
        is_named: bool,
    ) {
        match self.choose(launcher, spec, folders) {
            Ok(choice) => {
                self.baseline =
                    self.baseline.take().filter(|_| is_named).or(Some(choice.label.clone()));
                self.choices.insert(0, BackendChoice { named: false, ..choice });
            }
            Err(why) => self.skipped.push((spec.to_string(), why.to_string())),
        }
    }

    fn add(&mut self, spec: Spec, offer: &Offer, named: bool) {
        let label = spec.label.clone().unwrap_or_else(|| offer.description.name.clone());
        self.choices.push(BackendChoice {
            label,
            spec,
            offer: offer.clone(),
            rest: None,
            named,
            setting_of: None,
        });
    }

    fn miss(&mut self, spec: &Spec, reason: String) {
        self.missing.insert(spec.label.clone().unwrap_or_else(|| spec.target.clone()), reason);
    }

    /// Notes each of these files once.
    fn skip<'a>(&mut self, files: impl Iterator<Item = &'a Rejected>) {
        for Rejected { file, reason, .. } in files {
            let entry = (file.display().to_string(), reason.clone());
            if !self.skipped.contains(&entry) {
                self.skipped.push(entry);
            }
        }
    }

    fn add_named(&mut self, catalog: &Catalog, spec: &Spec) {
        if let Some(offer) =
            catalog.offers.iter().find(|offer| offer.description.name == spec.target)
        {
            return self.add(spec.clone(), offer, true);
        }
        let hint = suggestion(
            &spec.target,
            catalog.offers.iter().map(|offer| offer.description.name.as_str()),
        );
        let hint = if hint.is_empty() { "; `etalon backends` shows what was found" } else { &hint };
        // It may well be in a file that did not load.
        self.skip(catalog.rejected.iter().filter(|rejected| rejected.name.is_none()));
        self.miss(spec, format!("no plugin offers it{hint}"));
    }

    fn add_file(&mut self, launcher: &Launcher, spec: &Spec) -> Result<(), Error> {
        let mut offers = match launcher.offers(&Source::File(std::path::absolute(&spec.target)?)) {
            Ok(offers) => offers,
            Err(reason) => {
                self.miss(spec, reason);
                return Ok(());
            }
        };
        let names = offers
            .iter()
            .map(|offer| offer.description.name.clone())
            .collect::<Vec<_>>()
            .join(", ");
        let several = offers.len() > 1;
        offers.retain(|offer| {
            spec.backend.as_ref().is_none_or(|name| *name == offer.description.name)
        });
        if offers.is_empty()
            || (offers.len() > 1 && (spec.label.is_some() || !spec.options.is_empty()))
        {
            return Err(Error::at(
                &spec.target,
                format!("it offers {names}; pick one with backend=NAME"),
            ));
        }
        // A file with several backends stands for those of them that are usable here.
        let devices =
            if offers.len() > 1 { launcher.devices(&offers) } else { vec![Ok(Vec::new())] };
        if devices.iter().all(Result::is_err) {
            self.miss(spec, format!("none of its backends ({names}) is usable"));
        }
        for (offer, devices) in offers.iter().zip(devices) {
            let name = offer.description.name.clone();
            match devices {
                Ok(_) => {
                    self.add(Spec { backend: several.then_some(name), ..spec.clone() }, offer, true)
                }
                Err(reason) => self.skipped.push((name, reason)),
            }
        }
        Ok(())
    }

    fn add_usable(&mut self, launcher: &Launcher, catalog: &Catalog) {
        for (offer, devices) in catalog.offers.iter().zip(launcher.devices(&catalog.offers)) {
            match devices {
                Ok(_) => self.add(Spec::named(&offer.description.name), offer, false),
                Err(reason) => self.skipped.push((offer.description.name.clone(), reason)),
            }
        }
        self.skip(catalog.rejected.iter());
        // The first is the baseline, and it should not depend on the names of files.
        let built_in = launcher.offers(&Source::BuiltIn).unwrap_or_default();
        let rank = |choice: &BackendChoice| {
            built_in.iter().position(|own| own.description.name == choice.label)
        };
        self.choices.sort_by_key(|choice| rank(choice).unwrap_or(usize::MAX));
    }

    /// Backends of one name are told apart by their specs, and identical specs by a number.
    fn make_labels_unique(&mut self) -> Result<(), Error> {
        let first: Vec<String> = self.choices.iter().map(|choice| choice.label.clone()).collect();
        let mut taken: Vec<String> = Vec::new();
        let labelled = self.choices.iter().filter(|choice| choice.spec.label.is_some());
        for label in labelled.map(|choice| choice.label.clone()) {
            if taken.contains(&label) {
                return Err(Error::input(format!("two backends have label={label}")));
            }
            taken.push(label);
        }
        for choice in self.choices.iter_mut().filter(|choice| choice.spec.label.is_none()) {
            if first.iter().filter(|label| **label == choice.label).count() > 1 {
                let spec = choice.spec.to_string();
                let mut numbered =
                    [spec.clone()].into_iter().chain((2..).map(|n| format!("{spec}#{n}")));
                choice.label =
                    numbered.find(|label| !taken.contains(label)).expect("endless numbers");
            }
            taken.push(choice.label.clone());
        }
        Ok(())
    }

    fn choose_baseline(&mut self, wanted: Option<&str>) -> Result<(), Error> {
        let Some(name) = wanted else { return Ok(()) };
        self.baseline = Some(name.to_owned());
        let labelled = self.choices.iter().position(|choice| choice.label == name);
        if let Some(at) =
            labelled.or(self.choices.iter().position(|choice| choice.answers_to(name)))
        {
            self.choices[at].named = true;
            self.baseline = Some(self.choices[at].label.clone());
        } else if let Some(at) = self.skipped.iter().position(|(skipped, _)| skipped == name) {
            self.missing.extend([self.skipped.remove(at)]);
        } else if !self.missing.contains_key(name) {
            let labels: Vec<_> = self.choices.iter().map(|choice| choice.label.as_str()).collect();
            return Err(Error::at(
                "--baseline",
                format!("`{name}` is not in this run, which has {}", labels.join(", ")),
            ));
        }
        Ok(())
    }
}

impl BackendChoice {
    /// Its label names both, since no time of it is its own alone.
    fn find_rest(&mut self, catalog: &Catalog, folders: &[PathBuf]) -> Result<(), Error> {
        /// The built-in backends, for a worker that is not this program.
        const BUILT_IN: &str = "libetalon_cpu.so";
        let Some(name) = self.spec.rest() else { return Ok(()) };
        let refuse = |why: String| Error::at(&format!("-b {}", self.spec), why);
        let is_native =
            |offer: &&Offer| !matches!(&offer.source, Source::File(file) if is_python(file));
        let offers = || catalog.offers.iter().filter(is_native);
        let Some(mut rest) =
            offers().find(|own| own.description.name.eq_ignore_ascii_case(name)).cloned()
        else {
            let hint = suggestion(name, offers().map(|own| own.description.name.as_str()));
            return Err(refuse(format!(
                "rest is `{name}`, but must name an installed plugin that is not Python, such as cpu{hint}"
            )));
        };
        if rest.source == Source::BuiltIn && !is_native(&&self.offer) {
            let file =
                folders.iter().map(|folder| folder.join(BUILT_IN)).find(|file| file.exists());
            let why = || {
                refuse(format!("beside Python, rest={name} needs {BUILT_IN} in a plugin folder"))
            };
            rest.source = Source::File(std::path::absolute(file.ok_or_else(why)?)?);
        }
        self.label = format!("{}+{}", self.label, rest.description.name);
        self.rest = Some(rest);
        Ok(())
    }

    /// What results call it.
    pub fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.offer.source {
            Source::File(file) => Some(file),
            Source::BuiltIn => None,
        }
    }

    fn answers_to(&self, name: &str) -> bool {
        [&self.label, &self.offer.description.name, &self.spec.to_string()]
            .iter()
            .any(|own| *own == name)
    }
}

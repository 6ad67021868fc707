//! What follows `-o`: `block=16,32,64`, `block=16..256:x2`.

use std::str::FromStr;

use super::select::Axis;
use super::spec::Spec;

/// An option of a backend, and the values to give it.
#[derive(Clone, Debug)]
pub struct OptionSweep {
    pub(crate) key: String,
    pub(crate) values: Vec<String>,
}

impl FromStr for OptionSweep {
    type Err = String;

    fn from_str(text: &str) -> Result<OptionSweep, String> {
        let (key, _) = text.split_once('=').ok_or("write KEY=VALUES, as in block=16,32,64")?;
        // A case's parameters have no letter case, and a backend's options do.
        let sweep =
            OptionSweep { key: key.trim().to_owned(), values: text.parse::<Axis>()?.values };
        if sweep.values.len() > OptionSweep::MOST_SETTINGS {
            return Err(format!(
                "a backend may have at most {} settings",
                OptionSweep::MOST_SETTINGS
            ));
        }
        if let Some((_, twice)) =
            sweep.values.iter().enumerate().find(|(at, value)| sweep.values[..*at].contains(value))
        {
            return Err(format!("`{twice}` is given twice"));
        }
        match sweep.key.as_str() {
            "threads" => Err("sweep thread counts with --threads".to_owned()),
            "label" | "backend" => Err(format!("`{key}` is no option of a backend")),
            _ => sweep
                .values
                .iter()
                .try_for_each(|value| sweep.applied(&Spec::named("cpu"), value).map(drop))
                .map(|()| sweep),
        }
    }
}

impl OptionSweep {
    /// Each setting is a worker of its own, which holds a copy of the operands.
    pub(crate) const MOST_SETTINGS: usize = 64;

    /// The spec with one of the values.
    pub(crate) fn applied(&self, spec: &Spec, value: &str) -> Result<Spec, String> {
        let with: Spec = format!("{spec}:{}={value}", self.key).parse()?;
        Ok(Spec { label: spec.label.clone(), ..with })
    }
}

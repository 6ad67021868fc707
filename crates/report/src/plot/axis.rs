//! An axis whose ticks are round numbers, or the values that were measured.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use crate::text::{plain, printable};

/// Values that span more than this factor get a logarithmic axis.
const WIDE: f64 = 12.0;
/// The labels that fit along an axis.
const MOST_TICKS: f64 = 8.0;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub(super) title: String,
    range: Range<f64>,
    is_log: bool,
    ticks: Vec<(f64, String)>,
}

fn ends(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let ends = values.into_iter().map(|value| (value, value));
    ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0))
}

impl Axis {
    /// From zero.
    pub(crate) fn linear(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        label: impl Fn(f64) -> String,
    ) -> Axis {
        let range = 0.0..ends(values).1.max(1e-6) * 1.08;
        let ticks = RangedCoordf64::from(range.clone()).key_points(6).into_iter();
        let ticks =
            ticks.map(|at| (at, if at == 0.0 { "0".to_owned() } else { label(at) })).collect();
        Axis { title: title.to_owned(), range, is_log: false, ticks }
    }

    /// For positive values.
    pub(crate) fn log(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        label: impl Fn(f64) -> String,
    ) -> Axis {
        let (low, high) = ends(values);
        let range = low / 1.5..high * 1.5;
        let steps: &[f64] = if high / low < 100.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = range.start.log10().floor() as i32..=range.end.log10() as i32;
        let ticks =
            decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
        let ticks = ticks.filter(|at| range.contains(at)).map(|at| (at, label(at))).collect();
        Axis { title: title.to_owned(), range, is_log: true, ticks }.thinned(MOST_TICKS * 1.5)
    }

    /// Whichever of the two suits these times.
    pub(crate) fn of_times(values: impl Iterator<Item = f64> + Clone) -> Axis {
        let (low, high) = ends(values.clone());
        let label = |ns: f64| {
            let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
            let (size, unit) = units.into_iter().find(|unit| ns >= unit.0).unwrap_or((1.0, "ns"));
            format!("{} {unit}", plain(ns / size))
        };
        if high / low > WIDE {
            Axis::log("", values, label)
        } else {
            Axis::linear("", values, label)
        }
    }

    /// With ticks at these values, as many as fit.
    pub(crate) fn at(title: &str, mut ticks: Vec<(f64, String)>, may_be_log: bool) -> Axis {
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (low, high) = ends(ticks.iter().map(|tick| tick.0));
        let is_log = may_be_log && low > 0.0 && high / low > WIDE / 2.0 && ticks[1].0 > 1.2 * low;
        let (factor, margin) = ((high / low).powf(0.06), (high - low).max(1.0) * 0.08);
        let range = if is_log { low / factor..high * factor } else { low - margin..high + margin };
        let longest = ticks.iter().map(|tick| tick.1.len()).max().unwrap_or(1);
        Axis { title: title.to_owned(), range, is_log, ticks }
            .thinned(50.0 / (longest as f64 + 1.5))
    }

    /// A band for each value, from the first, with as many labels as fit.
    pub(super) fn of_bands(title: &str, values: &[String]) -> Axis {
        let ticks = values.iter().enumerate().map(|(at, value)| (at as f64, printable(value)));
        let ticks = ticks.step_by(values.len().div_ceil(MOST_TICKS as usize + 4)).collect();
        Axis {
            title: printable(title),
            range: -0.5..values.len() as f64 - 0.5,
            is_log: false,
            ticks,
        }
    }

    /// A band for each name, from the top down.
    pub(super) fn of_names(names: Vec<String>) -> Axis {
        let range = 0.5 - names.len() as f64..0.5;
        let ticks = names.into_iter().enumerate().map(|(at, name)| (-(at as f64), name)).collect();
        Axis { title: String::new(), range, is_log: false, ticks }
    }

    fn thinned(mut self, most: f64) -> Axis {
        let mut last = f64::NEG_INFINITY;
        for tick in std::mem::take(&mut self.ticks) {
            if self.share(tick.0) - last >= 1.0 / most {
                last = self.share(tick.0);
                self.ticks.push(tick);
            }
        }
        self
    }

    /// How far along it a value is, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let [value, low, high] = [value, self.range.start, self.range.end]
            .map(|value| if self.is_log { value.ln() } else { value });
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    }

    pub(super) fn longest_label(&self) -> usize {
        self.ticks.iter().map(|tick| tick.1.chars().count()).max().unwrap_or(0)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks
            .iter()
            .map(|tick| tick.0)
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|tick| tick.0 == *value)
            .map(|tick| tick.1.clone())
            .unwrap_or_default()
    }
}

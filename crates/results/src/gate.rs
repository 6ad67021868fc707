//! What a gate stores, and how it reaches a verdict. A ratio is NEW's time over OLD's.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::Status;

/// The chance that any interval of a gate misses its ratio.
const ALPHA: f64 = 0.05;
/// The numbers of pairs of workers after which a case may be settled. Its part of `ALPHA` is split over
/// them (Bonferroni).
const INTERIM_ANALYSES: [usize; 11] = [5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160];
/// So many are had, whatever the time, where it takes more to confirm a slowdown.
const TO_CONFIRM: usize = 28;
/// A few pairs may agree by luck, so they are never taken to scatter less than this.
const LEAST_DEVIATION: f64 = 0.004;

/// What was asked of a gate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GateInfo {
    /// The label of OLD.
    pub old: String,
    /// The label of NEW.
    pub new: String,
    /// The change that counts, as a share of OLD's time.
    pub threshold: f64,
    /// Whether an inconclusive case fails it.
    pub strict: bool,
    /// The number of its intervals, over all shards.
    pub comparisons: usize,
}

/// How NEW did against OLD on one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Comparison {
    /// What that comes to.
    pub verdict: Verdict,
    /// OLD's time for one call.
    pub old_ns: Option<f64>,
    /// NEW's time over OLD's.
    pub ratio: Option<f64>,
    /// All intervals of a gate hold together, with 95% confidence.
    pub interval: Option<[f64; 2]>,
    /// The ratio in each pair of fresh workers.
    pub ratios: Vec<f64>,
}

impl From<Verdict> for Comparison {
    fn from(verdict: Verdict) -> Comparison {
        Comparison { verdict, old_ns: None, ratio: None, interval: None, ratios: Vec::new() }
    }
}

impl Comparison {
    /// Of the sum of some cases' times, each made so many times. None if none of them has a ratio.
    ///
    /// The cases' intervals hold together, so their weighted mean holds too. But that is as wide as they are, while
    /// their errors partly cancel. So the total is also taken in five groups of pairs, whose scatter keeps whatever the
    /// cases of one worker have in common, and the narrower interval counts.
    pub fn of_total(cases: &[(f64, &Comparison)], threshold: f64) -> Option<Comparison> {
        const GROUPS: usize = INTERIM_ANALYSES[0];
        let timed = cases.iter().filter_map(|&(count, own)| {
            Some((count * own.old_ns?, own.ratio?, own.interval?, &own.ratios))
        });
        let old_ns = Some(timed.clone().map(|own| own.0).sum::<f64>()).filter(|&ns| ns > 0.0)?;
        let (mut ratio, mut wide, mut groups) = (0.0, [0.0; 2], [0.0; GROUPS]);
        for (ns, own, interval, ratios) in timed {
            let share = ns / old_ns;
            ratio += share * own;
            wide = [0, 1].map(|end| wide[end] + share * interval[end]);
            for (first, group) in groups.iter_mut().enumerate() {
                *group += share * ratios.iter().skip(first).step_by(GROUPS).geometric_mean();
            }
        }
        let deviation = groups.map(f64::ln).std_dev();
        // Runs that were not paired have no groups, and so no deviation.
        let interval = match deviation.is_nan() {
            true => wide,
            false => {
                let reach = students_t(GROUPS, ALPHA / 5.0)? * deviation.max(LEAST_DEVIATION)
                    / (GROUPS as f64).sqrt();
                [wide[0].max(ratio / reach.exp()), wide[1].min(ratio * reach.exp())]
            }
        };
        let verdict = Verdict::of_interval(interval, threshold, true);
        Some(Comparison {
            old_ns: Some(old_ns),
            ratio: Some(ratio),
            interval: Some(interval),
            ..verdict.into()
        })
    }
}

/// A gate's word on one case, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// NEW gets it wrong.
    Wrong,
    /// NEW crashes, hangs or reports an error.
    Failed,
    /// OLD supports it, and NEW does not.
    Lost,
    /// By more than the threshold.
    Slower,
    /// The interval is too wide to tell.
    Inconclusive,
    /// By more than the threshold.
    Faster,
    /// Within the threshold.
    Same,
    /// NEW passes, and OLD fails.
    Fixed,
    /// Only NEW has it.
    New,
    /// Only OLD's run has it.
    Gone,
    /// One of the two was timed with nothing to check it against.
    Unchecked,
    /// Both passed, in runs of which one timed nothing.
    Untimed,
    /// Neither runs it.
    Unsupported,
}

impl Verdict {
    /// None if both passed, so that their times decide.
    pub fn of_statuses(old: Option<Status>, new: Option<Status>) -> Option<Verdict> {
        Some(match (old.unwrap_or(Status::Unsupported), new) {
            (_, None) => Verdict::Gone,
            (_, Some(Status::Wrong)) => Verdict::Wrong,
            (_, Some(new)) if new.is_failure() => Verdict::Failed,
            (Status::Ok | Status::Unchecked, Some(Status::Unsupported)) => Verdict::Lost,
            (_, Some(Status::Unsupported)) => Verdict::Unsupported,
            (Status::Ok, Some(Status::Ok)) => return None,
            (Status::Unchecked, _) | (_, Some(Status::Unchecked)) => Verdict::Unchecked,
            (Status::Unsupported, _) => Verdict::New,
            _ => Verdict::Fixed,
        })
    }

    /// With `is_last`, no more will be measured, so a gain that may be past the threshold counts as one.
    pub fn of_interval([low, high]: [f64; 2], threshold: f64, is_last: bool) -> Verdict {
        let (least, most) = (1.0 / (1.0 + threshold), 1.0 + threshold);
        if low > most {
            Verdict::Slower
        } else if low >= least && high <= most {
            Verdict::Same
        } else if high < least || is_last && high < 1.0 {
            Verdict::Faster
        } else {
            Verdict::Inconclusive
        }
    }

    /// The word that stands for it in JSON.
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl GateInfo {
    /// The verdict on the ratios of some pairs of workers, if it is in. `can_afford` says whether there
    /// is time to have so many pairs in all.
    pub fn settle(&self, ratios: &[f64], can_afford: impl Fn(usize) -> bool) -> Option<Comparison> {
        let look = INTERIM_ANALYSES.iter().position(|&pairs| pairs == ratios.len())?;
        let (next, alpha) =
            (INTERIM_ANALYSES.get(look + 1).copied(), ALPHA / self.comparisons.max(1) as f64);
        let mut is_last = next.is_none_or(|pairs| !can_afford(pairs));
        let logs = ratios.iter().map(|ratio| ratio.ln()).collect();
        let (centre, reach) = trimmed_mean(logs, alpha / INTERIM_ANALYSES.len() as f64);
        let interval = [centre - reach, centre + reach].map(f64::exp);
        let mut verdict = Verdict::of_interval(interval, self.threshold, is_last);
        // Workers that fall into one of two speeds are far from Student's assumptions, and a few may all
        // fall one way. The sign test assumes nothing.
        if verdict == Verdict::Slower && sign_test(ratios) > alpha {
            verdict = Verdict::Inconclusive;
            is_last &= ratios.len() >= TO_CONFIRM;
        }
        (is_last || verdict != Verdict::Inconclusive).then(|| Comparison {
            ratio: Some(centre.exp()),
            interval: Some(interval),
            ratios: ratios.to_vec(),
            ..verdict.into()
        })
    }
}

/// The chance that identical code is the slower in so many of these pairs, or more.
fn sign_test(ratios: &[f64]) -> f64 {
    let no_slower = ratios.iter().filter(|&&ratio| ratio <= 1.0).count();
    Binomial::new(0.5, ratios.len() as u64).expect("a valid probability").cdf(no_slower as u64)
}

/// The mean without up to a fifth at each end, and half its interval by Tukey and McLaughlin's method. A pair
/// that met a busy moment then costs little.
fn trimmed_mean(mut values: Vec<f64>, alpha: f64) -> (f64, f64) {
    values.sort_unstable_by(f64::total_cmp);
    let (count, cut) = (values.len() as f64, values.len().saturating_sub(3) / 5);
    let kept = &values[cut..values.len() - cut];
    let winsorized = values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
    let (deviation, size) = (winsorized.std_dev().max(LEAST_DEVIATION), kept.len() as f64);
    let error = deviation * ((count - 1.0) / (size * (size - 1.0))).sqrt();
    (kept.mean(), students_t(kept.len(), alpha).expect("several values") * error)
}

/// The standard errors in half an interval for the mean of so many values, which misses with the chance `alpha`. None for
/// fewer than two.
pub fn students_t(values: usize, alpha: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, values as f64 - 1.0).ok()?.inverse_cdf(1.0 - alpha / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_agrees_with_the_tables_of_students_t() {
        let (centre, reach) = trimmed_mean(vec![1.0, 2.0, 3.0, 4.0, 5.0], 0.05);
        assert!(centre == 3.0 && (reach - 2.776 * 0.5f64.sqrt()).abs() < 1e-3, "{reach}");
        let with_outlier =
            |last| trimmed_mean((1..10).map(f64::from).chain([last]).collect(), 0.05);
        assert_eq!(with_outlier(10.0), with_outlier(1e6));
    }

    #[test]
    fn among_many_cases_a_slowdown_needs_more_pairs_than_luck_could_give_whatever_the_time() {
        let verdict = |comparisons, pairs| {
            let gate = GateInfo { threshold: 0.05, comparisons, ..GateInfo::default() };
            gate.settle(&vec![2.0; pairs], |_| false).map(|found| found.verdict)
        };
        let slower = Some(Verdict::Slower);
        assert_eq!(
            [verdict(1, 5), verdict(50, 5), verdict(50, 7), verdict(50, 10)],
            [slower, None, None, slower]
        );
    }

    #[test]
    fn a_total_goes_by_the_weights_and_can_be_slower_where_no_case_is_sure_to_be() {
        let case = |ratio: f64, turn: usize| Comparison {
            old_ns: Some(10.0),
            ratio: Some(ratio),
            interval: Some([ratio * 0.9, ratio * 1.1]),
            ratios: Vec::from_iter(
                (0..5).map(|pair| ratio * (0.96 + 0.02 * ((pair + turn) % 5) as f64)),
            ),
            ..Verdict::Inconclusive.into()
        };
        let all = Vec::from_iter((0..5).map(|turn| case(1.08, turn)));
        let total =
            Comparison::of_total(&Vec::from_iter(all.iter().map(|own| (3.0, own))), 0.05).unwrap();
        assert_eq!((total.verdict, total.old_ns), (Verdict::Slower, Some(150.0)));
        let total =
            Comparison::of_total(&[(1.0, &case(2.0, 0)), (99.0, &case(0.5, 0))], 0.05).unwrap();
        assert!(total.verdict == Verdict::Faster && (total.ratio.unwrap() - 0.515).abs() < 1e-9);
    }

    #[test]
    fn only_an_interval_on_one_side_of_the_threshold_decides() {
        let verdict = |interval, is_last| Verdict::of_interval(interval, 0.05, is_last).word();
        let intervals =
            [[1.06, 1.2], [1.04, 1.2], [0.96, 1.04], [0.9, 1.01], [0.9, 0.99], [0.9, 0.95]];
        let words = |is_last| intervals.map(|interval| verdict(interval, is_last)).join(" ");
        assert_eq!(words(false), "slower inconclusive same inconclusive inconclusive faster");
        assert_eq!(words(true), "slower inconclusive same inconclusive faster faster");
    }
}

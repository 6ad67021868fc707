//! Shows how far a run is. Nothing here runs while a worker is timed.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use etalon_engine::{Event, Selected};
use etalon_report::printable;
use etalon_results::BUSY_WARNING;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::terminal;

const FAILURES_SHOWN: usize = 20;
const STEPS: u64 = 1000;
/// Where there is no terminal, a line is logged this often, so that a long run does not look hung.
const LOG_EVERY: Duration = Duration::from_secs(30);
/// The same in a model's run, which is shorter.
const LOG_STAGE_EVERY: Duration = Duration::from_secs(5);

pub struct Progress<'a> {
    cases: &'a [Selected],
    bar: ProgressBar,
    logged: Instant,
    /// How many have been shown.
    failures: usize,
}

impl<'a> Progress<'a> {
    pub fn new(cases: &'a [Selected]) -> Progress<'a> {
        let style = ProgressStyle::with_template("{bar:24} {prefix}  {wide_msg}")
            .expect("a valid template");
        Progress {
            cases,
            bar: ProgressBar::new(STEPS).with_style(style),
            logged: Instant::now(),
            failures: 0,
        }
    }

    /// For a model, whose work has no measure.
    pub fn of_stages() -> Progress<'a> {
        let progress = Progress::new(&[]);
        progress
            .bar
            .set_style(ProgressStyle::with_template("{wide_msg}").expect("a valid template"));
        progress
    }

    /// Stands in for the bar where there is no terminal.
    fn log(&mut self, line: &str) {
        let every = if self.cases.is_empty() { LOG_STAGE_EVERY } else { LOG_EVERY };
        if self.bar.is_hidden() && self.logged.elapsed() > every {
            self.logged = Instant::now();
            terminal::say("progress", line);
        }
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Missing { backend, reason } => {
                self.bar
                    .suspend(|| terminal::say("error", &format!("{backend} is missing: {reason}")));
            }
            Event::Skipped { backend, reason } => {
                self.bar.suspend(|| terminal::say("skipped", &format!("{backend}: {reason}")));
            }
            // The results begin with it, on the next line.
            Event::Warning(text)
                if text.starts_with(BUSY_WARNING) && io::stdout().is_terminal() => {}
            Event::Warning(warning) => self.bar.suspend(|| terminal::say("warning", warning)),
            Event::Case { index, done } => {
                let left = match done {
                    0.0 => String::new(),
                    _ => format!(
                        ", about {} left",
                        HumanDuration(self.bar.elapsed().mul_f64((1.0 / done - 1.0).min(1e6)))
                    ),
                };
                let (place, title) = (
                    format!("{} of {}{left}", index + 1, self.cases.len()),
                    self.cases[index].title(),
                );
                self.log(&format!("{place}: {title}"));
                self.bar.set_position((done * STEPS as f64) as u64);
                self.bar.set_prefix(place);
                self.bar.set_message(printable(title));
            }
            Event::Stage(stage) => {
                self.log(stage);
                self.bar.set_message(printable(stage));
            }
            // At once, so that the user can stop a long run; the table gives the details.
            Event::Results(records) => {
                let failures = records.iter().filter(|record| record.status.is_failure());
                for record in failures.take(FAILURES_SHOWN - self.failures) {
                    self.failures += 1;
                    let word = record.status.word().to_uppercase();
                    self.bar.println(printable(&format!(
                        "{word}  {}  {}",
                        record.backend, record.case
                    )));
                }
            }
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

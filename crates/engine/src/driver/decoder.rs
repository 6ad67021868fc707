//! `etalon model` and `etalon ab --model` for decoders: checks, times and profiles each phase of each file.

use etalon_host::Launcher;
use etalon_results::{Run, Store};

use super::model::measure_case;
use super::plan::Plan;
use super::runner::Runner;
use crate::output::{Outcome, records};
use crate::random::Stream;
use crate::workload::decoder::{DecoderJob, DecoderWorkload, Reference, RowContext};
use crate::workload::measure;
use crate::{Error, Event};

pub(super) fn run_decoders(
    plan: &Plan,
    job: &DecoderJob,
    launcher: &Launcher,
    store: Store,
    tell: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    let (models, stream) = (job.describe(), Stream(plan.seed));
    let run =
        Run { cases: job.rows.len(), recorder: false, models: models.clone(), ..plan.describe()? };
    let mut runner = Runner::start(plan, run, launcher, store, tell)?;
    let Runner { context, backends, writer, .. } = &mut runner;
    'run: for (phase, rows) in job.rows.chunks(models.len()).enumerate() {
        let mut of_first_file = Vec::new();
        // The others are compared with the first file, so its reference is needed even where its results are stored.
        let Some(last) = rows.iter().rposition(|&row| writer.lacks(&job.id(row))) else { continue };
        for (file, (&row, model)) in rows.iter().zip(&models).enumerate().take(last + 1) {
            let (id, title) = (job.id(row), job.title(row));
            let announce =
                || tell(Event::Stage(&format!("{title}: computing the reference's logits")));
            let Ok(reference) = Reference::new(job, row, (&model.hash, stream), context, announce)
            else {
                break 'run;
            };
            let others =
                Some(&of_first_file[..]).filter(|first| first.len() == reference.logits().len());
            let row = RowContext {
                context,
                job,
                row,
                reference: &reference,
                of_first_file: others,
                stream,
            };
            let case = (phase * models.len() + file, &*id, &*title);
            measure_case(
                plan,
                case,
                context,
                writer,
                backends,
                tell,
                |run, backends, is_first, tell| {
                    let mut workload = DecoderWorkload::new(row, run, is_first, tell);
                    let states = measure(&mut workload, backends, true);
                    records(run, &workload, &states)
                },
            )?;
            if context.is_interrupted() {
                break 'run;
            }
            if file == 0 {
                of_first_file = reference.logits().to_vec();
            }
        }
    }
    runner.finish(tell)
}

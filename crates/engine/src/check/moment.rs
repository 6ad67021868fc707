use etalon_ops::Case;

use super::Inputs;

/// When a check is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    BeforeTiming,
    /// On the same inputs straight away, where nothing is timed.
    Repeat,
    /// On whatever the timed calls left in the buffers, with no further call.
    AsTimed,
    /// On the timed inputs, restored.
    AfterTiming,
    /// On the timed inputs, by way of buffers that last for one call.
    Roundtrip,
    /// On new inputs, in the same buffers and prepared steps.
    Fresh,
    /// The same, where nothing is timed.
    Again,
    /// In the same buffers, with the scalars of the case's exact twin.
    SimplerScalars,
}

impl Moment {
    /// What a fault at this moment says about the backend. `first` is whether no check came before.
    pub(crate) fn context(self, inputs: Inputs, case: &Case, first: bool) -> String {
        match self {
            Moment::BeforeTiming if first => format!("{inputs} inputs"),
            Moment::BeforeTiming => format!("{inputs} inputs, after passing on others"),
            Moment::Repeat => {
                format!("right at first, but wrong on a repeat of the same {inputs} inputs")
            }
            Moment::AsTimed | Moment::AfterTiming => {
                "right at first, but wrong after timing".to_owned()
            }
            Moment::Roundtrip => "right in lasting buffers, but wrong in a round trip".to_owned(),
            Moment::Fresh => {
                format!("right at first, but wrong on fresh {inputs} inputs after timing")
            }
            Moment::Again => format!("right at first, but wrong on fresh {inputs} inputs"),
            Moment::SimplerScalars => format!("{inputs} inputs, as {}", case.id()),
        }
    }
}

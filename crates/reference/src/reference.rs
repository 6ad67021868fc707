//! What every family implements for each output of a step.

use crate::Expected;

/// What one output of a step must hold. Each part of a complex number counts as
/// an element.
pub trait Reference: Sync {
    /// The elements from flat, row-major index `start` on.
    fn elements(&self, start: usize, expected: &mut [Expected]);

    /// The values of all elements, if there is a quicker way to them than with their bounds.
    fn values(&self) -> Option<Vec<f64>> {
        None
    }

    /// About how many terms go into each element.
    fn terms(&self) -> usize {
        1
    }

    /// Cuts each line along [`projected_axis`](Reference::projected_axis) into groups of `weights.len()` elements, the last of which may
    /// be short, and gives each group's weighted sum, at about the cost of one element a group.
    /// The weights are integers from 1 to 1023, and at most 1024: an even number, in a complex dtype. None if the op has no such way.
    /// The sums are of the elements as they are before any rounding to half precision.
    fn project(&self, _weights: &[f64]) -> Option<Vec<Expected>> {
        None
    }

    /// The axis of a projection, if it is not the last.
    fn projected_axis(&self) -> Option<usize> {
        None
    }

    /// Whether the elements are whole, and a result need only round to them. A projection is then of
    /// the rounded result.
    fn is_rounded(&self) -> bool {
        false
    }
}

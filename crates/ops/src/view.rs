//! Inputs that do not lie in memory as the op would have them.

use etalon_core::Flags;

use crate::Tensor;
use crate::signature::stride;

/// As the op has them; with a gap after each row; every second element of that; and with the axes
/// in memory reversed.
pub(crate) const VIEWS: &[&str] = &["dense", "padded", "strided", "transposed"];
/// Odd, so that later rows are not aligned.
const GAP: isize = 3;

/// Lays out anew each tensor that is read. A stride of zero stays.
pub(crate) fn apply(view: &str, tensors: &mut [Tensor]) {
    if view == "dense" {
        return;
    }
    for tensor in tensors.iter_mut().filter(|tensor| tensor.flags.contains(Flags::READ)) {
        let moves = |axis: &usize| tensor.strides[*axis] != 0 && tensor.shape[*axis] > 1;
        let mut inner_first: Vec<usize> = (0..tensor.shape.len()).filter(moves).collect();
        inner_first.sort_by_key(|&axis| tensor.strides[axis]);
        if view == "transposed" {
            inner_first.reverse();
        }
        let gap = if view == "transposed" { 0 } else { GAP };
        let mut next = if view == "strided" { 2 } else { 1 };
        for axis in inner_first {
            tensor.strides[axis] = next;
            next = next.saturating_mul(stride(tensor.shape[axis])).saturating_add(gap);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn a_view_moves_the_inputs_and_leaves_outputs_and_broadcasts_alone() {
        let strides = |view| {
            let case: Case = format!("add/shape=2x3x4/with=3x1/view={view}").parse().unwrap();
            Vec::from_iter(case.signature().tensors.iter().map(|tensor| tensor.strides.clone()))
        };
        assert_eq!(strides("padded"), [[24, 7, 1], [0, 1, 0], [12, 4, 1]]);
        assert_eq!(strides("strided"), [[36, 11, 2], [0, 2, 0], [12, 4, 1]]);
        assert_eq!(strides("transposed")[0], [1, 2, 6]);
    }
}

use etalon_core::{Flags, Result, Step};

use super::{Boxed, array};
use crate::bound::rounded;
use crate::indexed::{Index, each, moved};
use crate::rounded::{Rounded, Total};
use crate::{Array, Expected};

pub(super) fn reference<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (inputs, z) = step.operands().split_at(step.operands().len() - 1);
    let (x, z) = (Array::new(&inputs[0], buffers), &z[0]);
    let (dtype, rank) = (z.dtype, z.shape.len());
    let copied = move |value| Expected::nearest(dtype, value);
    let ints = |name| step.ints(name).map(<[i64]>::to_vec);
    let (start, apart, outside) = match step.op() {
        "transpose" => {
            let order = ints("permutation")?;
            return Ok(each(&z.shape, 1, move |index| {
                let mut from = Index::default();
                order.iter().zip(index).for_each(|(&axis, &index)| from[axis as usize] = index);
                copied(x.at(&from))
            }));
        }
        "concat" => {
            let axis = ints("axis")?[0] as usize;
            let inputs = inputs.iter().filter(|input| input.flags.contains(Flags::READ));
            let inputs: Vec<_> = inputs.map(|input| Array::new(input, buffers)).collect();
            return Ok(each(&z.shape, 1, move |index| {
                let (mut input, mut along) = (0, index[axis]);
                while along >= inputs[input].operand.shape[axis] {
                    along -= inputs[input].operand.shape[axis];
                    input += 1;
                }
                copied(inputs[input].at(&moved(index, axis, along)))
            }));
        }
        "gather" => {
            let (axis, indices) =
                (ints("axis")?[0] as usize, array(step, "indices", buffers)?.to_vec());
            return Ok(each(&z.shape, 1, move |index| {
                copied(x.at(&moved(index, axis, indices[index[axis]] as usize)))
            }));
        }
        "slice" => (ints("start")?, ints("step")?, 0.0),
        "pad" => (
            ints("before")?.iter().map(|before| -before).collect(),
            vec![1; rank],
            step.real("value")?,
        ),
        _ => {
            // Forward, z[i] is x[i + offset]. Backward, dx[i] is dz[i - offset].
            let is_forward = z.name == "z";
            let offset = |axis: usize| {
                let (from, to) = (x.operand.shape[axis] as i64, z.shape[axis] as i64);
                if is_forward { (from - to) / 2 } else { -((to - from) / 2) }
            };
            ((0..rank).map(offset).collect(), vec![1; rank], 0.0)
        }
    };
    Ok(each(&z.shape, 1, move |index| {
        let mut from = Index::default();
        for axis in 0..rank {
            from[axis] = (start[axis] + index[axis] as i64 * apart[axis]) as usize;
            if from[axis] >= x.operand.shape[axis] {
                return copied(outside);
            }
        }
        copied(x.at(&from))
    }))
}

/// `resample`, which is a `gather` and then a sum of products.
pub(super) fn resampled<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (x, z, axis) =
        (array(step, "x", buffers)?, step.operand("z")?, step.ints("axis")?[0] as usize);
    let (indices, w) =
        (array(step, "indices", buffers)?.to_vec(), array(step, "w", buffers)?.to_vec());
    let (taps, dtype) = (w.len() / z.shape[axis], z.dtype);
    Ok(each(&z.shape, taps, move |index| {
        let mut total = Total::new(dtype);
        for tap in index[axis] * taps..(index[axis] + 1) * taps {
            total.add(Rounded::exact(
                dtype,
                w[tap] * x.at(&moved(index, axis, indices[tap] as usize)),
            ));
        }
        let sum = total.sum();
        sum.widened(if sum.bound > 0.0 { rounded(dtype, 1, total.magnitude()) } else { 0.0 })
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::expected;

    fn moved(id: &str) -> Vec<f64> {
        let found = expected(id, &[&[1., 2., 3., 4., 5., 6.], &[7., 8.], &[]]);
        found.iter().map(|element| element.value).collect()
    }

    #[test]
    fn each_element_goes_to_its_place() {
        assert_eq!(moved("transpose/shape=2x3"), [1., 4., 2., 5., 3., 6.]);
        assert_eq!(moved("concat/shape=2x3/axis=1/lengths=1"), [1., 2., 3., 7., 4., 5., 6., 8.]);
        assert_eq!(moved("slice/shape=2x3/step=1x-2"), [3., 1., 6., 4.]);
        assert_eq!(moved("pad/shape=2/before=1/after=2/value=9"), [9., 1., 2., 9., 9.]);
    }

    #[test]
    fn a_crops_offset_is_truncated_toward_zero() {
        assert_eq!(moved("img_crop/channels=1/height=1/width=6/to=1x3"), [2., 3., 4.]);
        assert_eq!(moved("img_crop/channels=1/height=1/width=2/to=1x5"), [0., 1., 2., 0., 0.]);
        let backward = moved("img_crop/channels=1/height=1/width=5/to=1x2/pass=backward");
        assert_eq!(backward, [0., 1., 2., 0., 0.]);
    }
}

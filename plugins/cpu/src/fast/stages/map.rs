//! A function of each element, a block of rows at a time.

use etalon_ops::recipe::{Function, Map};

use super::feed::{BUFFER, Feed};
use super::functions::kernel;
use super::rows::Rows;
use super::{LINE, Pass, Site, share};
use crate::fast::gemm::Matrix;
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;
use crate::fast::simd::on_path;
use crate::fast::sort::sort_by_key;

pub fn prepare<T: Real>(site: &Site, map: Map) -> Pass {
    if let Some(pass) = super::half_map::prepare(site, &map) {
        return pass;
    }
    let Map { function, inputs, scalars, z } = map;
    // If an input's elements follow one another along another axis than z's do, rows go along that.
    let mut order = z.memory_order();
    order.retain(|&axis| z.shape[axis] > 1);
    let is_nearest = |axis: &usize| {
        inputs.iter().any(|input| input.strides[*axis] == 1 && !input.strides.contains(&0))
    };
    if let Some((_, outer)) = order.split_last_mut() {
        sort_by_key(outer, |axis| is_nearest(axis).into());
    }
    let views = [inputs.first(), inputs.get(1), inputs.get(2), Some(&z)];
    let rows = Rows::of(views, &order);
    let feeds: [Feed<T>; 4] =
        std::array::from_fn(|view| Feed::new(site, views[view], &rows, view, scalars[0]));
    // A copy needs no kernel, and so no buffer.
    let is_copy = function == Function::Copy
        && !(feeds[0].is_direct() && feeds[3].is_direct())
        && !views.iter().flatten().any(|view| view.dtype.is_half_precision());
    let most = if is_copy { [usize::MAX; 2] } else { Feed::most(&feeds, rows.width()) };
    let ((kernel, effort), count) = (on_path!(site.cpu.simd, T, kernel(function)), z.count());
    let bytes = (inputs.len() as f64 + 1.0 + effort) * (count * size_of::<T>()) as f64;
    let (parts, scalars) = (site.cpu.pool.parts(bytes * NANOSECONDS_A_BYTE), scalars.map(T::of));
    Box::new(move |pool| {
        pool.run(parts, |part, scratch| {
            let (buffer, output) =
                (|view: usize| scratch.start().cast::<T>().wrapping_add(view * BUFFER), &feeds[3]);
            // SAFETY: each view has the block, and no other thread has it.
            rows.for_each_block(share(count, parts, LINE, part), most, |at, rows, len| unsafe {
                let size = [rows, len];
                if let Some(x) = feeds[0].in_place(at[0]).filter(|_| is_copy) {
                    return output.write(at[3], size, x);
                }
                let inputs = [0, 1, 2].map(|view| feeds[view].read(at[view], size, buffer(view)));
                match output.in_place(at[3]).filter(|_| output.is_direct()) {
                    Some(z) => kernel(z, &inputs, size, &scalars),
                    None => {
                        let z = Matrix { first: buffer(3), down: len as isize, across: 1 };
                        kernel(z, &inputs, size, &scalars);
                        output.write(at[3], size, z);
                    }
                }
            });
        });
    })
}

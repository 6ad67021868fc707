//! Turns sums of unsigned bytes into the output: removes the zero points, scales, adds, activates and quantises.

use etalon_ops::layers::Activation;

use super::block::{Affine, BLOCK, Line, as_floats, each, floats, integers, numbers, words};
use crate::fast::simd::{Convert, Words};

/// Each line runs along the filters.
pub struct Epilogue {
    pub kernels: Kernels,
    pub w_zero: Option<Line<i8>>,
    /// That of x, and those of w. Without them the output is in i32.
    pub scales: Option<[Line<f32>; 2]>,
    pub bias: Option<Line<f32>>,
    pub residual: Option<Line<f32>>,
    pub activation: Option<Activation>,
    /// With it the output is in i8.
    pub quantised: Option<Affine>,
    pub z: Line<i8>,
}

/// What is the same for all pixels, in a block of filters.
#[derive(Clone, Copy, Default)]
pub struct Filters {
    pub count: usize,
    pub zeros: [i32; BLOCK],
    /// What the zero point of the image adds to each sum.
    pub excess: [i32; BLOCK],
    scales: [f32; BLOCK],
    bias: [f32; BLOCK],
}

/// The sums of a block of filters, for some pixels.
pub struct Sums<'a> {
    pub first: *const i32,
    pub pitch: usize,
    /// The sum of each pixel's terms in the image, if the weights' zero points are yet to be removed.
    pub of_image: Option<&'a [i32]>,
    /// Where each pixel is in z and in the residual, from these places on.
    pub pixels: &'a [[isize; 2]],
    pub origins: [isize; 2],
}

impl Epilogue {
    /// `count` filters from `first` on, with no excess yet.
    ///
    /// # Safety
    /// The step has those.
    pub unsafe fn filters(&self, first: usize, count: usize) -> Filters {
        let mut filters = Filters { count, ..Filters::default() };
        // SAFETY: each line has those filters, and the scale of x is one number.
        unsafe {
            self.w_zero.inspect(|own| filters.zeros = own.from(first).read(count).map(i32::from));
            self.bias.inspect(|own| filters.bias = own.from(first).read(count));
            if let Some([of_x, of_w]) = self.scales {
                filters.scales = of_w.from(first).read(count).map(|own| own * *of_x.first);
            }
        }
        filters
    }

    /// # Safety
    /// Each pixel has a block of sums, and its filters in the residual and in z, where no other thread writes them.
    pub unsafe fn apply(&self, filters: &Filters, sums: &Sums) {
        // Whole, contiguous blocks have a loop of their own, in which no call makes the registers spill.
        let is_whole = filters.count == BLOCK
            && self.z.step == 1
            && self.residual.is_none_or(|own| own.step == 1);
        // SAFETY: the kernels are of a path that the processor has, and the rest is as this function requires.
        unsafe { self.kernels[usize::from(is_whole)](self, filters, sums) }
    }
}

/// For any block, and for a whole one.
pub type Kernels = [unsafe fn(&Epilogue, &Filters, &Sums); 2];

pub fn kernels<V: Convert>() -> Kernels {
    [finish::<V, false>, finish::<V, true>]
}

unsafe fn finish<V: Convert, const WHOLE: bool>(
    epilogue: &Epilogue,
    filters: &Filters,
    sums: &Sums,
) {
    let &Epilogue { scales, residual, activation, quantised, z, .. } = epilogue;
    let &Sums { first, pitch, of_image, pixels, origins } = sums;
    // SAFETY: as `Epilogue::apply` requires.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (excess, zeros) =
                    (integers::<V>(filters.excess.as_ptr()), integers::<V>(filters.zeros.as_ptr()));
                let excess = each!(V, |part| excess[part].mul_i32(Words::splat(u32::MAX)));
                let (factors, bias, count) = (
                    floats::<V>(filters.scales),
                    floats::<V>(filters.bias),
                    if WHOLE { BLOCK } else { filters.count },
                );
                let z = z.known(WHOLE);
                let quantiser = quantised.map(
                    #[inline(always)]
                    |own| own.quantiser::<V>(),
                );
                for (row, &[in_z, in_residual]) in pixels.iter().enumerate() {
                    let (whole, in_z) = (integers::<V>(first.add(row * pitch)), origins[0] + in_z);
                    let mut whole = each!(V, |part| whole[part].add_i32(excess[part]));
                    if let Some(totals) = of_image {
                        let total = V::Words::splat(totals[row].wrapping_neg().cast_unsigned());
                        whole = each!(V, |part| whole[part].add_i32(total.mul_i32(zeros[part])));
                    }
                    if scales.is_none() {
                        z.cast().moved(in_z).write(count, words::<V>(whole));
                        continue;
                    }
                    let real = as_floats::<V>(whole);
                    let mut real = each!(V, |part| real[part].mul_add(factors[part], bias[part]));
                    if let Some(residual) = residual {
                        let added = floats::<V>(
                            residual.known(WHOLE).moved(origins[1] + in_residual).read(count),
                        );
                        real = each!(V, |part| real[part] + added[part]);
                    }
                    real = match activation {
                        None => real,
                        Some(Activation::Relu) => each!(V, |part| real[part].at_least(0.0)),
                        Some(Activation::Relu6) => {
                            each!(V, |part| real[part].at_least(0.0).at_most(6.0))
                        }
                        Some(Activation::Gelu) => each!(V, |part| real[part].gelu()),
                    };
                    match quantiser {
                        Some(own) => z.moved(in_z).write(count, own.apply(real)),
                        None => z.cast().moved(in_z).write(count, numbers(real)),
                    }
                }
            },
        );
    }
}

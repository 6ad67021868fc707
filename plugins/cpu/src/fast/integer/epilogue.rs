//! Turns sums of unsigned bytes into the output: removes the zero points, scales, adds, activates and quantises.

use std::mem::transmute;

use etalon_ops::layers::Activation;

use super::block::{Affine, BLOCK, Integers, Line, as_floats, floats, numbers};
use crate::fast::simd::{F32x8, Vector, Words, Words8};

/// Each line runs along the filters.
pub struct Epilogue {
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
    /// The processor has `F32x8`. Each pixel has a block of sums, and its filters in the residual and in z, where no
    /// other thread writes them.
    pub unsafe fn apply(&self, filters: &Filters, sums: &Sums) {
        let &Epilogue { scales, residual, activation, quantised, z, .. } = self;
        let &Sums { first, pitch, of_image, pixels, origins } = sums;
        // SAFETY: as this function requires. An array of a block is two registers.
        unsafe {
            F32x8::enabled(
                #[inline(always)]
                move || {
                    let [excess, zeros] = transmute::<[[i32; BLOCK]; 2], [Integers; 2]>([
                        filters.excess,
                        filters.zeros,
                    ]);
                    let minus_one = Words8::splat(u32::MAX);
                    let excess = [excess[0].mul_i32(minus_one), excess[1].mul_i32(minus_one)];
                    let (factors, bias, count) =
                        (floats(filters.scales), floats(filters.bias), filters.count);
                    let quantiser = quantised.map(
                        #[inline(always)]
                        |own| own.quantiser(),
                    );
                    for (row, &[in_z, in_residual]) in pixels.iter().enumerate() {
                        let (mut whole, in_z) = (
                            first.add(row * pitch).cast::<Integers>().read_unaligned(),
                            origins[0] + in_z,
                        );
                        for half in 0..2 {
                            whole[half] = whole[half].add_i32(excess[half]);
                            if let Some(totals) = of_image {
                                let product =
                                    Words8::splat(totals[row].wrapping_neg().cast_unsigned())
                                        .mul_i32(zeros[half]);
                                whole[half] = whole[half].add_i32(product);
                            }
                        }
                        if scales.is_none() {
                            z.cast::<i32>()
                                .moved(in_z)
                                .write(count, transmute::<Integers, [i32; BLOCK]>(whole));
                            continue;
                        }
                        let real = as_floats(whole);
                        let mut real = [
                            real[0].mul_add(factors[0], bias[0]),
                            real[1].mul_add(factors[1], bias[1]),
                        ];
                        if let Some(residual) = residual {
                            let added =
                                floats(residual.moved(origins[1] + in_residual).read(count));
                            real = [real[0] + added[0], real[1] + added[1]];
                        }
                        for half in 0..2 {
                            real[half] = match activation {
                                None => break,
                                Some(Activation::Relu) => real[half].at_least(0.0),
                                Some(Activation::Relu6) => real[half].at_least(0.0).at_most(6.0),
                                Some(Activation::Gelu) => real[half].gelu(),
                            };
                        }
                        match quantiser {
                            Some(own) => z.moved(in_z).write(count, own.apply(real)),
                            None => z.cast().moved(in_z).write(count, numbers(real)),
                        }
                    }
                },
            );
        }
    }
}

//! Transcendental functions of a vector, each within a few units in the last place unless it says otherwise.
//!
//! A result below the smallest normal number may be zero.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E, SQRT_2};

use num_traits::Float;

use super::{Lanes, Vector};
use crate::fast::real::Real;

/// The coefficients 1 / (first + step * i)!, with every second one negated if `step` is 2.
const fn taylor<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut all, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n < first + step * N {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            let index = (n - first) / step;
            all[index] = if step == 2 && index.is_multiple_of(2) { -1.0 } else { 1.0 } / factorial;
        }
        n += 1;
    }
    all
}

/// (e^r - 1) / r.
const EXP: [f64; 13] = taylor(1, 1);
/// 2^r from 0 to 1: a minimax fit that is exact at 0, with a relative error under 3e-6.
const SHORT_EXP2: [f64; 5] = [1.0, 0.693_044_833, 0.241_280_296, 0.052_242_280, 0.013_426_805];
/// 2^r from -1/2 to 1/2: likewise, with a relative error under 1e-7.
const EXP2: [f64; 6] =
    [1.0, 0.693_146_977_6, 0.240_222_420_8, 0.055_507_337_4, 0.009_671_512_8, 0.001_326_472_7];
/// tanh(x) / x up to x = 5, as a quotient in x^2: likewise, with a relative error under 6e-5.
const SHORT_TANH: [[f64; 3]; 2] =
    [[1.0, 0.102_735_461, 0.000_677_888_863], [1.0, 0.435_847_474, 0.012_903_733_1]];
/// log2 of the share of a normal distribution that is beyond x, up to x = 6: likewise, within 8e-5.
const SHORT_TAIL: [f64; 7] = [
    -1.0,
    -1.150_480_288,
    -0.460_863_683,
    -0.051_418_486_5,
    0.007_260_306_8,
    -0.000_619_731_703,
    0.000_023_432_778,
];
/// (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2, in r^2.
const SIN: [f64; 8] = taylor(3, 2);
const COS: [f64; 8] = taylor(2, 2);
/// (2 * atanh(s) / s - 2) / s^2, in s^2.
const ATANH: [f64; 11] = {
    let (mut all, mut index) = ([0.0; 11], 0);
    while index < all.len() {
        all[index] = 2.0 / (2 * index + 3) as f64;
        index += 1;
    }
    all
};
/// (atan(r) / r - 1) / r^2, in r^2.
const ATAN: [f64; 19] = {
    let (mut all, mut index) = ([0.0; 19], 0);
    while index < all.len() {
        all[index] = if index % 2 == 0 { -1.0 } else { 1.0 } / (2 * index + 3) as f64;
        index += 1;
    }
    all
};
/// -ln(erfc(x)) / (x * (x + 3)), in (x - 1) / (x + 3). Each is a least-squares fit to erf's relative
/// error: within 1e-8 up to x = 4, and within 2e-17 up to x = 6.
const ERF_F32: [f64; 7] = [
    0.462_401_374_825_215_54,
    0.326_960_333_114_033_9,
    0.214_980_269_561_009_1,
    0.020_069_015_442_411_11,
    -0.037_137_300_068_583_456,
    -0.001_731_526_467_724_823_9,
    0.014_401_742_133_771_793,
];
const ERF_F64: [f64; 17] = [
    0.462_401_377_483_312_06,
    0.326_960_626_818_230_07,
    0.214_981_008_227_762_62,
    0.020_034_544_061_542_394,
    -0.037_290_891_230_383_844,
    -0.001_136_239_814_179_119_6,
    0.017_900_823_591_310_313,
    0.000_989_392_536_896_79,
    -0.008_925_478_576_196_695,
    -0.000_131_015_462_484_91,
    0.005_464_363_898_791_654,
    0.000_403_346_140_747_577,
    -0.003_112_898_317_923_813,
    -0.000_235_232_191_762_183_19,
    0.001_896_306_501_023_459_2,
    0.000_267_049_377_625_014_26,
    -0.000_735_760_290_299_575_6,
];

impl<V: Vector> Lanes<V> {
    const IS_F32: bool = size_of::<V::Real>() == 4;
    const BIAS: f64 = V::Real::MAX_EXPONENT as f64;
    /// From here to twice as much, the numbers are the whole ones.
    const WHOLE: f64 = (1u64 << V::Real::MANTISSA_BITS) as f64;
    /// ln(2) in two parts. The first is so short that any exponent times it is exact.
    const LN_2_PARTS: [f64; 2] = match Self::IS_F32 {
        true => [355.0 / 512.0, LN_2 - 355.0 / 512.0],
        false => [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10],
    };

    /// In f32, with only so many of the coefficients.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64], in_f32: usize) -> Self {
        let count = if Self::IS_F32 { in_f32 } else { coefficients.len() };
        let mut sum = self.of(coefficients[count - 1]);
        for &coefficient in coefficients[..count - 1].iter().rev() {
            sum = sum.mul_add(self, coefficient);
        }
        sum
    }

    /// The whole number nearest to this times a factor.
    #[inline(always)]
    fn nearest(self, factor: f64) -> Self {
        self.mul_add(factor, 1.5 * Self::WHOLE) - 1.5 * Self::WHOLE
    }

    /// 2^self for a whole exponent, and zero just below the least.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        (self + (Self::WHOLE + Self::BIAS)).shift_up()
    }

    /// n and p, where e^self = 2^n * (1 + p).
    #[inline(always)]
    fn exp_parts(self) -> (Self, Self) {
        let (n, [high, low]) = (self.nearest(LOG2_E), Self::LN_2_PARTS);
        let rest = n.mul_add(-low, n.mul_add(-high, self));
        (n, rest * rest.polynomial(&EXP, 7))
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        let (n, p) =
            self.at_least(-Self::BIAS * LN_2).at_most((Self::BIAS + 1.4) * LN_2).exp_parts();
        // The largest n is no exponent, though some of its results are finite.
        let held = n.at_most(Self::BIAS);

        (p + 1.0) * held.power_of_two() * (n - held + 1.0)
    }

    /// 2^self for a number that is not above zero, to the precision of f32.
    #[inline(always)]
    pub fn falling_exp2(self) -> Self {
        // The sum's lowest bits are the biased exponent of the nearest power of two.
        let (x, magic) = (self.at_least(-Self::BIAS), Self::WHOLE + Self::BIAS);
        let sum = x + magic;
        (x - (sum - magic)).polynomial(&EXP2, EXP2.len()) * sum.shift_up()
    }

    /// 2^self, from -127, which gives zero, to 128, which gives infinity.
    #[inline(always)]
    fn short_exp2(self) -> Self {
        let whole = self.floor();
        (self - whole).polynomial(&SHORT_EXP2, SHORT_EXP2.len()) * whole.power_of_two()
    }

    /// Only for results in f16 or bf16, as are the next two: each is within 1e-4, in half the time.
    #[inline(always)]
    pub fn short_exp(self) -> Self {
        (self * LOG2_E).at_least(-Self::BIAS).at_most(Self::BIAS + 1.0).short_exp2()
    }

    #[inline(always)]
    pub fn short_tanh(self) -> Self {
        let (x, [above, below]) = (self.at_least(-5.0).at_most(5.0), &SHORT_TANH);
        x * (x * x).polynomial(above, above.len()) / (x * x).polynomial(below, below.len())
    }

    /// A result within 1e-8 of zero, in the negative tail, may be zero.
    #[inline(always)]
    pub fn short_gelu(self) -> Self {
        let size = self.abs().at_most(6.0);
        let tail = size.polynomial(&SHORT_TAIL, SHORT_TAIL.len()).short_exp2();
        (-size).only_if(size.less(6.0), 0.0).mul_add(tail, self.at_least(0.0))
    }

    /// e^self - 1, where that is far from overflow and underflow.
    #[inline(always)]
    fn exp_m1(self) -> Self {
        let (n, p) = self.exp_parts();
        let scale = n.power_of_two();
        p.mul_add(scale, scale - 1.0)
    }

    /// e and m, where a positive number is 2^e * m, and m is between the roots of 1/2 and 2.
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let is_subnormal = self.less(V::Real::min_positive_value().wide());
        let x = (self * Self::WHOLE).only_if(is_subnormal, self);
        let exponent = x & f64::INFINITY;
        let m = x ^ exponent ^ 1.0;
        let e = (exponent.shift_down() ^ Self::WHOLE) - (Self::WHOLE + Self::BIAS);
        let e = (e - f64::from(V::Real::MANTISSA_BITS)).only_if(is_subnormal, e);
        let is_large = m.greater(SQRT_2);
        ((e + 1.0).only_if(is_large, e), (m * 0.5).only_if(is_large, m))
    }

    #[inline(always)]
    pub fn ln(self) -> Self {
        let ((e, m), [high, low]) = (self.split(), Self::LN_2_PARTS);
        let s = (m - 1.0) / (m + 1.0);
        let tail = (s * s * s).mul_add((s * s).polynomial(&ATANH, 4), e * low);
        let finite = e.mul_add(high, s.mul_add(2.0, tail)).only_if(self.less(f64::INFINITY), self);
        let positive = self.of(f64::NAN).only_if(self.less(0.0), finite);
        self.of(f64::NEG_INFINITY).only_if(self.equals(0.0), positive)
    }

    /// The logarithm is kept in two parts, since the exponential magnifies its error.
    #[inline(always)]
    pub fn pow(self, y: Self) -> Self {
        let ((e, m), [high, low]) = (self.split(), Self::LN_2_PARTS);
        let (above, below) = (m - 1.0, m + 1.0);
        let s = above / below;
        let s_rest =
            ((-s).mul_add(below, above) - s * (m - (below - 1.0))) * (self.of(1.0) - s) * 0.5;
        let tail =
            (s * s * s).mul_add((s * s).polynomial(&ATANH, 5), s_rest * (s * s).mul_add(2.0, 2.0));
        let head = e.mul_add(high, s + s);
        let rest = (e * high - head + (s + s)) + e.mul_add(low, tail);
        let log = head + rest;
        let product = y * log;
        let product_rest = y.mul_add(rest - (log - head), y.mul_add(log, -product));
        let size = product
            .abs()
            .only_if(self.greater(0.0), f64::NAN)
            .only_if(self.less(f64::INFINITY), f64::NAN);
        if !(V::FUSED && self.all(size.less(80.0))) {
            return self.by_lane(y, Float::powf);
        }
        let power = product.exp();
        power.mul_add(product_rest, power)
    }

    /// The sine of this and so many quarter turns, which are 0 or 1.
    #[inline(always)]
    pub fn sine(self, quarters: Self) -> Self {
        // Past this, the three parts of pi / 2 leave too little of a small remainder.
        if !(V::FUSED && self.all(self.abs().less(if Self::IS_F32 { 1e5 } else { 1e9 }))) {
            return self.by_lane(
                quarters,
                |x, quarters| if quarters.wide() == 0.0 { x.sin() } else { x.cos() },
            );
        }
        let held = |value: f64| V::Real::of(value).wide();
        const BEYOND_F64: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
        let high = held(FRAC_PI_2);
        let middle = held(FRAC_PI_2 - high + BEYOND_F64[0]);
        let low = FRAC_PI_2 - high - middle + BEYOND_F64[0] + BEYOND_F64[1];
        let turns = self.nearest(FRAC_2_PI);
        let rest = turns.mul_add(-low, turns.mul_add(-middle, turns.mul_add(-high, self)));
        let (rest, square) = (self.only_if(turns.equals(0.0), rest), rest * rest);
        let sin = rest * square.mul_add(square.polynomial(&SIN, 4), 1.0);
        let cos = square.mul_add(square.polynomial(&COS, 5), 1.0);
        let halves = (turns + quarters) * 0.5;
        let size = sin.only_if(halves.equals(halves.floor()), cos);
        size.only_if(((halves * 0.5).floor() * 2.0).equals(halves.floor()), -size)
    }

    /// A tie goes to the even number.
    #[inline(always)]
    pub fn round(self) -> Self {
        let size = self.abs();
        (size + Self::WHOLE - Self::WHOLE).only_if(size.less(Self::WHOLE), size) ^ (self & -0.0)
    }

    /// atan(x) is pi / 4 + atan((x - 1) / (x + 1)), and pi / 2 + atan(-1 / x). One of the three is of at most tan(pi / 8).
    #[inline(always)]
    pub fn atan(self) -> Self {
        let size = self.abs();
        let (is_high, is_middle) = (size.greater(SQRT_2 + 1.0), size.greater(SQRT_2 - 1.0));
        let pick = |high: f64, middle: Self, low: Self| {
            self.of(high).only_if(is_high, middle.only_if(is_middle, low))
        };
        let below = size.only_if(is_high, (size + 1.0).only_if(is_middle, 1.0));
        let rest = pick(-1.0, size - 1.0, size) / below;
        let square = rest * rest;
        let angle = (rest * square).mul_add(square.polynomial(&ATAN, 8), rest);
        (angle + pick(FRAC_PI_2, self.of(FRAC_PI_2 / 2.0), self.of(0.0))) ^ (self & -0.0)
    }

    #[inline(always)]
    pub fn tanh(self) -> Self {
        let grown = (self.abs().at_most(20.0) * 2.0).exp_m1();
        (grown / (grown + 2.0)) ^ (self & -0.0)
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        self.of(1.0) / ((-self).exp() + 1.0)
    }

    #[inline(always)]
    pub fn erf(self) -> Self {
        let (end, fit): (f64, &[f64]) =
            if Self::IS_F32 { (4.0, &ERF_F32) } else { (6.0, &ERF_F64) };
        let x = self.abs().at_most(end);
        let exponent = x * (x + 3.0) * ((x - 1.0) / (x + 3.0)).polynomial(fit, fit.len());
        (-exponent).exp_m1().abs() ^ (self & -0.0)
    }

    /// The share of a normal distribution that is below this.
    #[inline(always)]
    fn share_below(self) -> Self {
        (self * FRAC_1_SQRT_2).erf().mul_add(0.5, 0.5)
    }

    #[inline(always)]
    pub fn gelu(self) -> Self {
        // The share is 0 long before this, and an infinity times it would be NaN.
        self.at_least(-10.0) * self.share_below()
    }

    #[inline(always)]
    pub fn gelu_slope(self) -> Self {
        let density = (self * self * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
        self.mul_add(density, self.share_below())
    }
}

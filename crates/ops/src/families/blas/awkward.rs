//! The conformance cases of every routine.

use std::fmt::Write;

use super::form::{Family, Form, Storage};
use super::operands::{Extent, extents};
use crate::args::Args;
use crate::awkward::Dealer;
use crate::param::Arg;
use crate::{Kind, Op};

/// The longest sizes are enough for several threads, and for several blocks of a cache.
fn sizes(form: Form, dealer: &mut Dealer, is_complex: bool) -> Vec<(&'static str, usize)> {
    let is_band = form.storage() == Storage::Band;
    let free = |name: &&str| form.has(name) && !(is_band && *name == "k");
    let names: Vec<_> = ["m", "n", "k"].into_iter().filter(free).collect();
    let sizes = match (form.level(), names.len()) {
        (_, 0) => Vec::new(),
        (1, _) => dealer.sizes(1, &[1021, 4099, 32_771, 100_003], 0),
        (2, count) if is_band => dealer.sizes(count, &[513, 2053], 1 << 20),
        (2, 1) => dealer.sizes(1, if is_complex { &[] } else { &[401] }, 0),
        (2, _) => dealer.sizes(2, &[513, 1021, 2053], 1 << 16),
        (_, 2) if is_complex => dealer.sizes(2, &[], 1 << 12),
        (_, 2) => dealer.sizes(2, &[521], 1 << 13),
        _ => dealer.sizes(3, &[511, 513, 1021, 2053], if is_complex { 1 << 19 } else { 1 << 21 }),
    };
    let widths = ["k", "kl", "ku"].into_iter().filter(|name| is_band && form.has(name));
    let widths = widths.map(|name| (name, dealer.deal(name, &[0, 1, 2, 3, 7, 8, 16, 17, 33, 70])));
    names.into_iter().zip(sizes).chain(widths).collect()
}

impl Form {
    /// Cases that chance must not leave out, since BLAS has rules for them: each size 0 while beta
    /// would scale the output, and an alpha of 0.
    pub(crate) fn corners(self) -> Vec<String> {
        let sizes: Vec<_> =
            ["m", "n", "k", "kl", "ku"].into_iter().filter(|name| self.has(name)).collect();
        let zeros =
            ["m", "n", "k", "alpha"].into_iter().filter(|name| self.has(name) && self.level() > 1);
        let corner = |zero: &str| {
            let others =
                sizes.iter().filter(|name| **name != zero).map(|name| format!("/{name}=3"));
            format!(
                "{zero}=0{}{}",
                others.collect::<String>(),
                if self.has("beta") { "/beta=-2" } else { "" }
            )
        };
        zeros.map(corner).collect()
    }
}

fn scalars(name: &str, is_complex: bool) -> &'static [&'static str] {
    match (name, is_complex) {
        ("alpha", false) => &["1", "1", "1", "0", "-1", "2", "0.7"],
        ("alpha", true) => &["1", "1", "0", "-1", "1i", "2-1i", "0.7-0.9i"],
        ("beta", false) => &["0", "0", "1", "-2", "0.3"],
        ("beta", true) => &["0", "0", "1", "-2", "1+1i", "-0.5i", "0.3-1.1i"],
        _ if name.starts_with("scale_") => &["1", "1", "1", "1", "1", "0", "1e-9", "1e9"],
        _ => &["0.6", "-0.8", "0.28", "1", "0", "-2"],
    }
}

pub(super) fn deal(op: &Op, form: Form, dealer: &mut Dealer, choices: &Args) -> String {
    let (mut args, mut text) = (choices.clone(), String::new());
    let mut set = |name: &str, value: &dyn std::fmt::Display| {
        write!(text, "/{name}={value}").expect("a string takes any write");
    };
    let is_complex = choices.dtype().is_complex();
    for (name, size) in sizes(form, dealer, is_complex) {
        args.0.insert(name, Arg::Size(size));
        set(name, &size);
    }
    for param in op.params.iter().filter(|p| matches!(p.kind, Kind::Scalar | Kind::Complex)) {
        let cards = scalars(param.name, is_complex && matches!(param.kind, Kind::Complex));
        set(param.name, &dealer.deal(param.name, cards));
    }
    if dealer.is_plain() && !matches!(form.family, Family::Rotg | Family::Rotmg) {
        return text;
    }
    let extents = extents(form, &args);
    for &(name, extent) in &extents {
        if let Some(tight) = extent.tight(&args) {
            set(&format!("ld{name}"), &(tight + dealer.deal("padding", &[0, 1, 3, 4, 16])));
        } else if let Extent::Vector(_) = extent {
            let forwards_only = form.level() == 1 && !form.has("y");
            let steps: &[isize] = if forwards_only { &[1, 2, 3] } else { &[1, 1, 2, 3, -1, -2] };
            set(&format!("inc{name}"), &dealer.deal("increment", steps));
        }
    }
    text + &dealer
        .offsets(&op.params.iter().filter_map(|param| param.offset_of()).collect::<Vec<_>>())
}

//! Weights, packed for a tile: four terms of each filter make a word.
//!
//! Without VNNI, `vpmaddubsw` sums two products in 16 bits, and saturates. A panel therefore has only words on which no
//! image can overflow: a pair of weights that could is split over two words. Trained weights are mostly small, so that is
//! rare, and two neighbouring words can often share one widening to 32 bits.

use super::block::{BLOCK, Line};

/// The terms of a word.
pub const WORD: usize = 4;
/// 255 times this is the most that 16 bits hold.
const MOST_IN_A_HALF: u16 = 128;

/// One word of each of a block of filters.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Words([i8; WORD * BLOCK]);

impl Words {
    const ZEROS: Words = Words([0; WORD * BLOCK]);

    /// For each half of each word, the sum of its weights above zero, and the size of the sum of those below.
    #[inline(always)]
    fn reach(&self) -> [[u16; 2 * BLOCK]; 2] {
        let mut reach = [[0; 2 * BLOCK]; 2];
        for (half, pair) in self.0.as_chunks::<2>().0.iter().enumerate() {
            let [first, second] = pair.map(i16::from);
            reach[0][half] = (first.max(0) + second.max(0)) as u16;
            reach[1][half] = -(first.min(0) + second.min(0)) as u16;
        }
        reach
    }
}

/// Whether no half overflows in the sum of these, over all blocks.
fn fits(first: &[Words], second: Option<&[Words]>) -> bool {
    first.iter().enumerate().all(|(block, own)| {
        let (own, other) =
            (own.reach(), second.map_or([[0; 2 * BLOCK]; 2], |all| all[block].reach()));
        let sums = own.as_flattened().iter().zip(other.as_flattened()).map(|(a, b)| a + b);
        sums.fold(0, u16::max) <= MOST_IN_A_HALF
    })
}

/// Where the terms of one word are.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The first, from a pixel's first tap in the copy of the image.
    in_image: u32,
    /// Each, in a filter. A byte of the image that is no term gets a weight of zero.
    in_filter: [Option<isize>; WORD],
}

/// From each term's place in the image, rising, and in a filter.
pub fn words_of(terms: impl Iterator<Item = (usize, isize)>) -> Vec<Terms> {
    let mut all: Vec<Terms> = Vec::new();
    for (in_image, in_filter) in terms {
        if all.last().is_none_or(|last| in_image >= last.in_image as usize + WORD) {
            all.push(Terms { in_image: in_image as u32, in_filter: [None; WORD] });
        }
        let last = all.last_mut().expect("a word");
        last.in_filter[in_image - last.in_image as usize] = Some(in_filter);
    }
    all
}

#[derive(Clone, Default)]
pub struct Panel {
    /// The place in the image of each double word, and then of each single one.
    pub offsets: Vec<u32>,
    pub doubles: usize,
    /// In the same order.
    pub words: Vec<Words>,
    /// The sum of each filter's weights.
    pub totals: Vec<[i32; BLOCK]>,
}

impl Panel {
    /// Packs `count` filters into so many blocks. With VNNI, nothing `saturates`, and there are no double words,
    /// since they would gain nothing and not fit the registers.
    ///
    /// # Safety
    /// Each of those filters has each term.
    pub unsafe fn pack(
        &mut self,
        filters: Line<i8>,
        [count, blocks]: [usize; 2],
        terms: &[Terms],
        saturates: bool,
    ) {
        let mut all = vec![Words::ZEROS; terms.len() * blocks];
        self.totals.clear();
        self.totals.resize(blocks, [0; BLOCK]);
        for (terms, words) in terms.iter().zip(all.chunks_mut(blocks)) {
            for (block, Words(bytes)) in words.iter_mut().enumerate().take(count.div_ceil(BLOCK)) {
                let (filters, left) = (filters.from(block * BLOCK), count - block * BLOCK);
                let words = bytes.as_chunks_mut::<WORD>().0;
                match terms.in_filter {
                    [Some(first), Some(b), Some(c), Some(d)]
                        if [b, c, d] == [1, 2, 3].map(|at| first + at) =>
                    {
                        for (filter, word) in words.iter_mut().enumerate().take(left) {
                            // SAFETY: the filter has these four terms, which are neighbours.
                            *word = unsafe { *filters.from(filter).moved(first).first.cast() };
                        }
                    }
                    scattered => {
                        for (byte, term) in scattered.into_iter().enumerate() {
                            // SAFETY: each of the filters that are left has this term.
                            let weights = term
                                .map_or([0; BLOCK], |at| unsafe { filters.moved(at).read(left) });
                            (0..BLOCK).for_each(|filter| words[filter][byte] = weights[filter]);
                        }
                    }
                }
                for (total, word) in self.totals[block].iter_mut().zip(words) {
                    *total += word.map(i32::from).iter().sum::<i32>();
                }
            }
        }
        self.arrange(terms, &mut all, saturates);
    }

    /// Sorts the words into doubles and singles.
    fn arrange(&mut self, terms: &[Terms], all: &mut [Words], saturates: bool) {
        let (blocks, mut singles, mut at) = (self.totals.len(), Vec::new(), 0);
        self.offsets.clear();
        self.words.clear();
        while at < terms.len() {
            let (offset, word) = (terms[at].in_image, |at: usize| &all[at * blocks..][..blocks]);
            let is_double = saturates
                && terms.get(at + 1).is_some_and(|next| next.in_image == offset + WORD as u32)
                && fits(word(at), Some(word(at + 1)));
            if is_double {
                self.offsets.push(offset);
                self.words.extend_from_slice(&all[at * blocks..][..2 * blocks]);
            } else {
                singles.push(at);
            }
            at += 1 + usize::from(is_double);
        }
        self.doubles = self.offsets.len();
        for at in singles {
            let word = &mut all[at * blocks..][..blocks];
            if saturates && !fits(word, None) {
                self.offsets.push(terms[at].in_image);
                for Words(bytes) in &mut *word {
                    let odd = std::array::from_fn(|at| {
                        if at % 2 == 1 { std::mem::take(&mut bytes[at]) } else { 0 }
                    });
                    self.words.push(Words(odd));
                }
            }
            self.offsets.push(terms[at].in_image);
            self.words.extend_from_slice(word);
        }
    }
}

//! Op hashes that equal libnd4j's.

const TABLE: [u64; 256] = {
    let mut table = [0; 256];
    let mut x: u64 = 0x544B_2FBA_CAAF_1684;
    let mut round = 0;
    while round < 256 * 31 {
        x ^= x >> 7;
        x ^= x << 11;
        x ^= x >> 10;
        table[round / 31] = x;
        round += 1;
    }
    table
};

/// The hash that libnd4j gives an op of this name.
pub fn hash(name: &str) -> i64 {
    const MULTIPLIER: u64 = 7_664_345_821_815_920_749;
    let mix = |h: u64, byte: u8| h.wrapping_mul(MULTIPLIER) ^ TABLE[usize::from(byte)];
    // libnd4j hashes two bytes a character; the high one is zero.
    name.bytes().fold(0xBB40_E64D_A205_B064, |h, byte| mix(mix(h, byte), 0)).cast_signed()
}

#[cfg(test)]
mod tests {
    #[test]
    fn less_hashes_as_in_libnd4j() {
        assert_eq!(super::hash("less"), 5_484_196_977_525_668_316);
    }
}

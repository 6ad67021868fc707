//! One packed copy of a constant filter for all the steps that use it, as those of an unrolled recurrent layer do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use etalon_core::HostBuffer;

thread_local! {
    /// By the address of the filter, its latest packed copy.
    static PACKED: RefCell<HashMap<usize, Weak<HostBuffer>>> = RefCell::default();
}

/// A copy that another step holds, if it has the same bytes, and else this one. Neither may be written again.
pub fn deduplicated(filter: usize, packed: Arc<HostBuffer>) -> Arc<HostBuffer> {
    PACKED.with_borrow_mut(|all| {
        let earlier = all.get(&filter).and_then(Weak::upgrade);
        let kept = earlier.filter(|own| own.elements::<u8>() == packed.elements::<u8>());
        let kept = kept.unwrap_or(packed);
        all.insert(filter, Arc::downgrade(&kept));
        kept
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_equal_copy_of_the_same_filter_is_shared() {
        let packed = |filter, byte| {
            let mut buffer = HostBuffer::new(8).unwrap();
            buffer.elements_mut::<u8>()[7] = byte;
            deduplicated(filter, Arc::new(buffer))
        };
        let first = packed(1, 5);
        assert!(Arc::ptr_eq(&first, &packed(1, 5)));
        assert!(!Arc::ptr_eq(&first, &packed(2, 5)));
        assert_eq!(packed(1, 6).elements::<u8>()[7], 6);
    }
}

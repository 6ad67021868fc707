use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{Error, Result};

/// The options that a backend is opened with, as in `-b name:key=value,key=value`.
///
/// An option that `open` never asks for is refused, so that a typing mistake cannot pass unseen.
#[derive(Debug, Default)]
pub struct Options {
    given: Vec<(String, String)>,
    asked: RefCell<BTreeSet<String>>,
}

impl Options {
    /// Options from keys and values.
    pub fn new<K: Into<String>, V: Into<String>>(given: impl IntoIterator<Item = (K, V)>) -> Self {
        let given = given.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Options { given, asked: RefCell::default() }
    }

    /// The parsed value of an option, if it was given.
    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        self.asked.borrow_mut().insert(key.to_owned());
        let Some((_, value)) = self.given.iter().find(|(name, _)| name == key) else {
            return Ok(None);
        };
        value.parse().map(Some).map_err(|why| Error::bad_option(format!("{key}={value}: {why}")))
    }

    /// How many threads the backend may use.
    pub fn threads(&self) -> Result<usize> {
        Ok(self.get::<NonZeroUsize>("threads")?.map_or(1, NonZeroUsize::get))
    }

    pub(crate) fn refuse_unasked(&self) -> Result<()> {
        let mut known = self.asked.borrow_mut();
        known.insert("threads".to_owned());
        match self.given.iter().find(|(key, _)| !known.contains(key)) {
            None => Ok(()),
            Some((key, _)) => {
                let known = Vec::from_iter(known.iter().map(String::as_str)).join(", ");
                Err(Error::bad_option(format!("there is no option `{key}`; it takes {known}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    #[test]
    fn an_option_that_nobody_asks_for_is_refused_with_the_known_ones() {
        let options = Options::new([("threads", "2"), ("smid", "avx2")]);
        assert_eq!(options.get::<String>("simd"), Ok(None));
        let error = options.refuse_unasked().unwrap_err();
        assert_eq!(error.status, Status::BAD_OPTION);
        assert_eq!(error.reason, "there is no option `smid`; it takes simd, threads");
    }

    #[test]
    fn a_malformed_value_is_named() {
        let error = Options::new([("threads", "0")]).threads().unwrap_err();
        assert!(error.reason.starts_with("threads=0: "), "{error}");
    }
}

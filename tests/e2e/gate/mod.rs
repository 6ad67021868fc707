//! `etalon ab` and `etalon compare`. No verdict here depends on how fast the machine is.

mod paired;
mod unpaired;

use crate::harness::{Ran, text};

impl Ran {
    /// A gate's verdicts, the worst first.
    fn verdicts(&self) -> Vec<String> {
        let cases = self.json()["gate"]["cases"].as_array().unwrap().clone();
        cases.iter().map(|case| text(&case["verdict"]).to_owned()).collect()
    }
}

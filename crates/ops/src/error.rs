/// Why some text does not name a case.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it is")]
pub enum Error {
    #[error("there is no op `{name}`{hint}")]
    UnknownOp { name: String, hint: String },
    #[error("{op} has no parameter `{name}`; it takes {known}")]
    UnknownParam { op: &'static str, name: String, known: String },
    #[error("`{0}` is not of the form key=value")]
    NotAnAssignment(String),
    #[error("`{0}` is given twice")]
    Repeated(String),
    #[error("{name} is `{text}`, {why}")]
    BadValue { name: &'static str, text: String, why: String },
    #[error("{op} needs {name}")]
    Missing { op: &'static str, name: &'static str },
    #[error("{0}")]
    Inconsistent(String),
    #[error("the operands of {id} need {bytes:.3e} bytes, more than any machine can address")]
    TooLarge { id: String, bytes: f64 },
}

/// Refuses parameters that do not go together.
pub(crate) fn require(holds: bool, why: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Inconsistent(why())) }
}

/// `; did you mean a or b?` for the known names that resemble `typed`, or nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| {
        // `sigmiod` should find `nd4j.sigmoid`, and a shared prefix should not make all alike.
        let [typed, name] = [&typed, name].map(|text| text.rsplit('.').next().unwrap_or(text));
        let inside =
            typed.len().min(name.len()) >= 3 && (name.contains(typed) || typed.contains(name));
        strsim::normalized_damerau_levenshtein(typed, name).max(if inside { 0.6 } else { 0.0 })
    };
    let mut near: Vec<(f64, &str)> = known.into_iter().map(|name| (likeness(name), name)).collect();
    near.retain(|(score, _)| *score >= 0.6);
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let names: Vec<&str> = near.iter().take(3).map(|(_, name)| *name).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}

#[cfg(test)]
mod tests {
    use super::suggestion;

    #[test]
    fn only_near_names_are_suggested() {
        let known = ["nd4j.sum", "nd4j.sigmoid", "nd4j.mean", "gemm"];
        assert_eq!(suggestion("nd4j.sigmiod", known), "; did you mean nd4j.sigmoid?");
        assert_eq!(suggestion("gemn", known), "; did you mean gemm?");
        assert_eq!(suggestion("fourier", known), "");
    }
}

//! Picks a device or platform by what the user typed.

use etalon_core::{Error, Result};

/// The index among `names` that `option=wanted` stands for: an index, a name, or part of one name.
pub fn pick(option: &str, wanted: &str, names: &[&str]) -> Result<usize> {
    let lower = wanted.to_lowercase();
    let those = |fits: &dyn Fn(String) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| fits(names[index].to_lowercase())).collect()
    };
    let found = match (wanted.parse::<usize>(), those(&|name| name == lower)) {
        (Ok(index), _) if index < names.len() => vec![index],
        // A small number is a mistaken index, though many a name holds it; `4090` is a name.
        (Ok(..100), _) => Vec::new(),
        (_, exact) if !exact.is_empty() => exact,
        _ => those(&|name| name.contains(&lower)),
    };
    let listed: Vec<_> =
        names.iter().enumerate().map(|(index, name)| format!("{index} is {name}")).collect();
    let problem = match found[..] {
        [index] => return Ok(index),
        [] => format!("there is no such {option}"),
        _ => "it fits several, so give an index".to_owned(),
    };
    Err(Error::bad_option(format!("{option}={wanted}: {problem}; {}", listed.join(", "))))
}

#[cfg(test)]
mod tests {
    use super::pick;

    const NAMES: [&str; 3] = ["RTX 4090", "RTX 4090 Ti", "Arc A750"];

    #[test]
    fn an_index_a_whole_name_or_a_part_picks_one() {
        let found =
            ["2", "rtx 4090", "TI", "750"].map(|wanted| pick("device", wanted, &NAMES).unwrap());
        assert_eq!(found, [2, 0, 1, 2]);
    }

    #[test]
    fn anything_else_is_refused_with_the_list() {
        let error = |wanted| pick("device", wanted, &NAMES).unwrap_err().reason;
        assert_eq!(
            error("7"),
            "device=7: there is no such device; 0 is RTX 4090, 1 is RTX 4090 Ti, 2 is Arc A750"
        );
        assert!(error("4090").starts_with("device=4090: it fits several"));
    }
}

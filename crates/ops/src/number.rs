//! Numbers as people and spreadsheets write them. An error completes "m is `text`, ...".

use crate::error::excerpt;

/// An alpha or a beta. In a real routine, its imaginary part is zero.
pub type Scalar = num_complex::Complex64;

/// Reads `1024`, `1024.0`, `1e6`, `1 024` or `1,024`. An error completes "m is `text`, ...".
pub fn whole(text: &str) -> Result<u64, String> {
    let plain = without_spacing(text);
    if is_grouped(&plain) {
        // `1,024` can only be a whole number in one way, but `1,000` could be 1.
        if plain.matches([',', '.']).count() == 1 && plain.ends_with("000") {
            return Err(ambiguous(&plain));
        }
        return whole(&plain.replace([',', '.'], ""));
    }
    plain.parse().or_else(|_| match plain.replace(',', ".").parse::<f64>() {
        Ok(value) if value >= 2f64.powi(53) => Err("which is too large".to_owned()),
        Ok(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as u64),
        _ => Err("but must be a whole number, 0 or more".to_owned()),
    })
}

/// `0.5`, `5e-1` or `0,5`.
pub(crate) fn real(text: &str) -> Result<f64, String> {
    let plain = without_spacing(text);
    if plain.contains(',') && is_grouped(plain.trim_start_matches(['-', '+'])) {
        return Err(ambiguous(&plain));
    }
    match plain.replace(',', ".").parse::<f64>() {
        // Adding zero turns -0 into 0, so that both give one id.
        Ok(value) if value.is_finite() => Ok(value + 0.0),
        _ => Err("but must be a finite real number".to_owned()),
    }
}

/// A whole number of either sign.
pub(crate) fn signed(text: &str) -> Option<i64> {
    if let Some(value) = real(text).ok().filter(|value| value.fract() == 0.0) {
        return Some(value as i64);
    }
    let magnitude = text.trim().strip_prefix(['-', '−']);
    let value = i64::try_from(whole(magnitude.unwrap_or(text)).ok()?).ok()?;
    // A point in groups of digits is more likely a fraction here, as axes and steps are small.
    (!text.contains('.')).then_some(if magnitude.is_some() { -value } else { value })
}

/// A real, or `0.5-2i`, `2j` or `(0,5 - 2i)`.
pub(crate) fn complex(text: &str) -> Result<Scalar, String> {
    // Python puts a complex number in brackets. Around a real, they may be an accountant's minus.
    let bare = text.trim().trim_start_matches('(').trim_end_matches(')').replace('−', "-");
    let Some(both) = bare.strip_suffix(['i', 'j']) else { return real(text).map(Scalar::from) };
    // The sign before the imaginary part, which is not that of an exponent.
    let sign =
        both.rmatch_indices(['+', '-']).map(|(at, _)| at).find(|&at| !both[..at].ends_with('e'));
    let (re, im) = both.split_at(sign.unwrap_or(0));
    let im = im.replace(' ', "");
    let im = if im.trim_start_matches(['+', '-']).is_empty() { im + "1" } else { im };
    let part = |text: &str| {
        real(text).map_err(|why| why.replace("real number", "number, such as 2 or 0.5-2i"))
    };
    Ok(Scalar::new(if re.trim().is_empty() { 0.0 } else { part(re.trim())? }, part(&im)?))
}

fn without_spacing(text: &str) -> String {
    let is_spacing = |c: char| c.is_whitespace() || matches!(c, '_' | '\'' | '’');
    let groups: Vec<&str> = text.trim().split(is_spacing).collect();
    let in_thousands = groups[1..]
        .iter()
        .all(|group| group.split([',', '.']).next().is_some_and(|g| g.len() == 3));
    if in_thousands { groups.concat() } else { text.to_owned() }.replace('−', "-")
}

/// Whether the text reads as digits in groups of three, such as `12,345`.
fn is_grouped(text: &str) -> bool {
    let mut groups = text.split(if text.contains(',') { ',' } else { '.' });
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && first.len() < text.len()
        && !first.starts_with('0')
        && digits(first)
        && groups.all(|group| group.len() == 3 && digits(group))
}

fn ambiguous(text: &str) -> String {
    let (grouped, decimal) = (text.replace([',', '.'], ""), text.replacen(',', ".", 1));
    let decimal = decimal.trim_end_matches('0').trim_end_matches('.');
    either(&excerpt(&grouped), &excerpt(decimal))
}

/// The refusal of text that has two readings.
pub(crate) fn either(one: &str, other: &str) -> String {
    format!("which could mean {one} or {other}; write the one that you mean")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_read_in_every_usual_spelling() {
        for text in
            ["1024", " 1024 ", "1024.0", "1024,00", "1,024", "1.024", "1\u{a0}024", "1.024E+03"]
        {
            assert_eq!(whole(text), Ok(1024), "{text}");
        }
        assert_eq!(whole("1,000,000"), Ok(1_000_000));
    }

    #[test]
    fn what_could_be_two_numbers_is_refused_with_both() {
        assert!(whole("2.000").unwrap_err().contains("2000 or 2;"));
        assert!(real("1,500").unwrap_err().contains("1500 or 1.5;"));
    }

    #[test]
    fn what_is_no_size_is_refused() {
        for text in ["-1", "1.5", "", "nan", "inf", "1e30", "12 34", "64k"] {
            assert!(whole(text).is_err(), "{text}");
        }
    }

    #[test]
    fn complex_numbers_read_as_people_and_programs_write_them() {
        for text in ["0.5-2i", "(0.5-2j)", "0,5 − 2i", "5e-1-2e+0i"] {
            assert_eq!(complex(text), Ok(Scalar::new(0.5, -2.0)), "{text}");
        }
        assert_eq!([complex("-i"), complex("3")], [Ok(-Scalar::I), Ok(3.0.into())]);
        assert!(
            complex("1,500+2i").unwrap_err().contains("1500 or 1.5")
                && complex("pi").is_err()
                && complex("(2)").is_err()
        );
    }

    #[test]
    fn reals_take_a_decimal_comma_and_a_typeset_minus() {
        assert_eq!(real("−0,125"), Ok(-0.125));
        assert_eq!(real("1.500"), Ok(1.5));
        assert!(real("nan").is_err());
    }
}

//! Numbers and users' text, as they are shown.

/// Text from a plugin or a file, with anything that a terminal would obey, or that XML cannot hold,
/// written out.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) || matches!(c, '\u{FFFE}' | '\u{FFFF}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same, but for its line breaks.
pub(crate) fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}

/// At most so many characters of a text.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// At least three significant digits, and no exponent.
pub(crate) fn three_digits(value: f64) -> String {
    // From the rounded value, so that 9.996 is 10.0 and not 10.00.
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let decimals = if rounded == 0.0 { 0.0 } else { 2.0 - rounded.log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 4.0) as usize)
}

pub(crate) fn duration(nanoseconds: f64) -> String {
    let units = [(1.0, "ns"), (1e3, "µs"), (1e6, "ms")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| nanoseconds / size < 999.5).unwrap_or((1e9, "s"));
    format!("{} {unit}", three_digits(nanoseconds / size))
}

pub(crate) fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

/// `1 case`, `2 cases`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_three_digits_across_the_units() {
        let found = [0.5, 9.996, 999.4, 999.6, 12_340.0, 2.5e9, 4e12].map(duration);
        assert_eq!(
            found,
            ["0.500 ns", "10.0 ns", "999 ns", "1.00 µs", "12.3 µs", "2.50 s", "4000 s"]
        );
    }

    #[test]
    fn a_terminal_is_sent_no_control_character() {
        assert_eq!(printable("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
    }
}

//! Numbers and users' text, for a terminal.

/// Text from a plugin or a file, with anything that a terminal would obey written out.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let shown = |c: char| {
        if c.is_control() || reorders(c) { c.escape_default().to_string() } else { c.to_string() }
    };
    text.chars().map(shown).collect()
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

//! Numbers and users' text, as they are shown.

use etalon_results::{Rate, Record, Timed};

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

/// A text with its end cut off, if need be, to fit so many columns of a terminal.
pub(crate) fn truncated(text: &str, width: usize) -> String {
    match console::measure_text_width(text) <= width {
        true => text.to_owned(),
        false => console::truncate_str(text, width, "…").into_owned(),
    }
}

/// The same with its middle cut out.
pub(crate) fn without_middle(text: &str, width: usize) -> String {
    if console::measure_text_width(text) <= width {
        return text.to_owned();
    }
    let mut end = Vec::from_iter(text.chars().rev().take(width / 2));
    while console::measure_text_width(&String::from_iter(&end)) > width / 2 {
        end.pop();
    }
    let end = String::from_iter(end.iter().rev());
    truncated(text, width - console::measure_text_width(&end)) + &end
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

pub(crate) fn ratio(value: f64) -> String {
    if value < 0.00095 {
        format!("{value:.0e}x")
    } else if value < 0.095 {
        format!("{value:.3}x")
    } else if value < 9.995 {
        format!("{value:.2}x")
    } else {
        format!("{}x", three_digits(value))
    }
}

pub(crate) fn rate(value: f64, unit: Rate) -> String {
    format!("{} {}", three_digits(value), if unit == Rate::Gflops { "GFLOP/s" } else { "GB/s" })
}

/// The status of a result that has a time, and what qualifies that time.
pub(crate) fn verdict(record: &Record) -> String {
    let words = [
        Some(record.status.word()),
        record.math.as_deref(),
        record.transform_tile.map(|_| "tiled"),
        record.has_fresh_inputs().then_some("fresh"),
        record.noisy.then_some("noisy"),
    ];
    printable(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

/// The name of a result's case, or else its id, and what was timed if that is no computation.
pub(crate) fn title(record: &Record) -> String {
    let label = match record.timed {
        Timed::Compute | Timed::Roundtrip => "",
        Timed::Allocation => " (allocation)",
        Timed::Write => " (write)",
    };
    printable(record.name.as_ref().unwrap_or(&record.case)) + label
}

/// A round number, with no exponent and no trailing zeros.
pub(crate) fn plain(value: f64) -> String {
    format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').to_owned()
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

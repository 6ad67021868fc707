//! Text that stays text in GitHub's Markdown: no tag, link, image, mention, formula or table.

/// For a line with no control characters.
pub(super) fn text(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for (at, c) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        let [follows_word, leads_word] =
            [before.ends_with(char::is_alphanumeric), after.starts_with(char::is_alphanumeric)];
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // Mentions, issues and addresses are found after escapes are undone, so these need a gap.
            '@' | '#' if leads_word => escaped.extend([c, '\u{2060}']),
            '_' if follows_word && leads_word => escaped.push(c),
            ':' if after.starts_with("//") => escaped += "\\:",
            '.' if before.ends_with("www") => escaped += "\\.",
            '-' | '+' | '=' if before.trim().is_empty() => escaped.extend(['\\', c]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A fenced block, which nothing in it can close.
pub(super) fn code(lines: &str) -> String {
    let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{lines}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_markdown_would_obey_is_escaped_and_an_id_is_left_alone() {
        assert_eq!(text("gemm/trans_a=t/alpha=-0.5 @ 2 GHz"), "gemm/trans_a=t/alpha=-0.5 @ 2 GHz");
        assert_eq!(text("![a](http://b) | <i>_c_"), r"!\[a\](http\://b) \| &lt;i&gt;\_c\_");
        assert_eq!(text("@all #1"), "@\u{2060}all #\u{2060}1");
        assert_eq!(code("a\n````\nb"), "`````text\na\n````\nb\n`````");
    }
}

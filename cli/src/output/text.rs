//! Small pieces of text, and users' text made safe for a terminal.

use jiff::Timestamp;

/// One line that a terminal can only display: control characters are spelled out.
pub fn inert(text: &str) -> String {
    spell_out_controls(text, &[])
}

/// As [`inert`], but it keeps line breaks and tabs.
pub fn inert_lines(text: &str) -> String {
    spell_out_controls(text, &['\n', '\t'])
}

/// A line of a job's output without its colours or its line break.
pub fn log_line(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    // A progress meter redraws its line after each carriage return; its last state is enough.
    let last_drawn = text.trim_end_matches(['\r', '\n']).rsplit('\r').next().unwrap_or_default();
    inert_lines(&console::strip_ansi_codes(last_drawn))
}

fn spell_out_controls(text: &str, kept: &[char]) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders_text) && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Such as "1 job" and "2 jobs".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// To the second, in UTC.
pub fn instant(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\n\u{9b}\u{202e}订单"), r"a\u{1b}[2J\n\u{9b}\u{202e}订单");
    }

    #[test]
    fn a_log_line_loses_colours_and_redraws() {
        assert_eq!(log_line(b"10%\r\x1b[32m100%\x1b[0m\tdone\r\n"), "100%\tdone");
    }
}

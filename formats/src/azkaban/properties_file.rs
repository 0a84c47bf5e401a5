//! The syntax of `java.util.Properties`, in UTF-8.

use super::NOT_UTF8;
use super::source::{Setting, Settings};
use crate::files::{is_utf16, lines};
use crate::places::Place;
use crate::{Bundle, Report};

const LARGEST_FILE: usize = 16 << 20;
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

pub fn read(bundle: &mut Bundle, file: &str, report: &mut Report) -> Settings {
    match bundle.read(file) {
        Ok(bytes) if bytes.len() <= LARGEST_FILE => return parse(file, &bytes, report),
        Ok(_) => report.error(
            file,
            1,
            format!("a properties file may have at most {} MiB", LARGEST_FILE >> 20),
        ),
        Err(diagnostic) => report.push(diagnostic),
    }
    Settings::new()
}

fn parse(file: &str, bytes: &[u8], report: &mut Report) -> Settings {
    let start = Place::start_of(file);
    let mut settings = Settings::new();
    if is_utf16(bytes) {
        start.error(report, NOT_UTF8);
        return settings;
    }
    let mut lines = lines(bytes).map(|(line, number)| (line.trim_ascii_start(), number));
    while let Some((mut line, number)) = lines.next() {
        if matches!(line.first(), None | Some(b'#' | b'!')) {
            continue;
        }
        let mut joined = line.to_vec();
        while line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            joined.pop();
            line = lines.next().map_or(&[], |(line, _)| line);
            joined.extend(line);
        }
        let place = start.at(number);
        match str::from_utf8(&joined).map_err(|_| NOT_UTF8.to_owned()).and_then(entry) {
            Ok((key, value)) => drop(settings.insert(key, Setting { value, place })),
            Err(message) => place.error(report, message),
        }
    }
    settings
}

fn entry(line: &str) -> Result<(String, String), String> {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
    Ok((unescape(key)?, unescape(value)?))
}

fn unescape(text: &str) -> Result<String, String> {
    if !text.contains('\\') {
        return Ok(text.to_owned());
    }
    // `\u` gives UTF-16 units, two of which may make one character.
    let mut units = Vec::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(mut c) = characters.next() {
        if c == '\\' {
            c = match characters.next().unwrap_or('\\') {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    units.push(code_unit(&characters.by_ref().take(4).collect::<String>())?);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units)
        .map_err(|_| "a `\\u` escape here is half of a surrogate pair".to_owned())
}

fn code_unit(digits: &str) -> Result<u16, String> {
    let well_formed = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    u16::from_str_radix(digits, 16).ok().filter(|_| well_formed).ok_or_else(|| {
        format!("`\\u{digits}` is not a `\\uXXXX` escape; write a plain backslash as `\\\\`")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `line key=value` for each entry, then `line: message` for each error.
    fn show(bytes: &[u8]) -> Vec<String> {
        let mut report = Report::default();
        let settings = parse("a.job", bytes, &mut report);
        let entries =
            settings.iter().map(|(key, set)| format!("{} {key}={}", set.place.line, set.value));
        entries
            .chain(report.finish().iter().map(|error| format!("{}: {}", error.line, error.message)))
            .collect()
    }

    #[test]
    fn reads_javas_syntax() {
        let text = "\u{feff}a 1\r  b : = 2 \r\n! no \\\nc\n\nd=x,\\\r\n   #y\\\\\ne\\ f=\\t\\q\\u4e2d文 # z\na=3\ng=\\";
        assert_eq!(
            show(text.as_bytes()),
            ["9 a=3", "2 b== 2 ", "4 c=", "6 d=x,#y\\", "8 e f=\tq中文 # z", "10 g="]
        );
    }

    #[test]
    fn other_encodings_pass_only_in_comments() {
        assert_eq!(
            show(b"#\xd6\xd0\x81\\\na=1\nb=\xd6\xd0"),
            ["2 a=1".into(), format!("3: {NOT_UTF8}")]
        );
        assert_eq!(show(b"\xff\xfea\0=\0"), [format!("1: {NOT_UTF8}")]);
    }

    #[test]
    fn every_bad_escape_is_reported() {
        let shown = show(b"a=C:\\users\nb=\\u+123\nc=\\ud83d\nd=\\ud83d\\ude00");
        assert_eq!(shown[0], "4 d=😀");
        assert!(shown[1].starts_with("1: `\\users` is not"));
        assert!(shown[2].starts_with("2: ") && shown[3].contains("surrogate"));
    }

    /// As `Properties.store` writes it, but with a continuation after each character.
    fn stored(text: &str, line_end: &str) -> String {
        let unit = |unit: u16| match char::from_u32(unit.into()) {
            Some(c) if c.is_ascii_alphanumeric() => format!("{c}\\{line_end} "),
            Some(c) if c.is_ascii_punctuation() || c == ' ' => format!("\\{c}"),
            _ => format!("\\u{unit:04X}"),
        };
        text.encode_utf16().map(unit).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_java_writes_reads_back(
            key in "(?s).{1,8}",
            value in "(?s).{0,16}",
            separator in "[ \t]?[=:][ \t]?",
            end in "\n|\r|\r\n",
        ) {
            let text = format!("# c{end}{}{separator}{}{end}", stored(&key, &end), stored(&value, &end));
            prop_assert_eq!(show(text.as_bytes()), [format!("2 {key}={value}")]);
        }

        #[test]
        fn line_endings_and_a_bom_change_nothing(text in "[a-cu0 =:#\\\\\n中]{0,40}") {
            let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            prop_assert_eq!(show(saved.as_bytes()), show(text.as_bytes()));
        }
    }
}

//! A log's bytes as HTML: colours become classes, other control sequences are dropped, and all
//! else is text.

use std::sync::LazyLock;

use regex::Regex;

use crate::show::{self, Markup};

/// An unfinished sequence that is longer will never be one.
const LONGEST_SEQUENCE: usize = 40;

static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
    let sequences =
        r"\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-B]";
    Regex::new(&format!(r"{sequences}|[\x00-\x08\x0b\x0c\x0e-\x1f]")).expect("the pattern is valid")
});

/// Takes a log in pieces that may be cut anywhere.
#[derive(Default)]
pub struct Painter {
    /// From 0 to 7, as terminals number them.
    colour: Option<u32>,
    is_bold: bool,
    held: Vec<u8>,
    marked: Option<Regex>,
}

/// The nearest of the eight colours.
fn nearest([red, green, blue]: [u32; 3]) -> u32 {
    let middle = red.max(green).max(blue).saturating_mul(2) / 3;
    u32::from(red > middle) + 2 * u32::from(green > middle) + 4 * u32::from(blue > middle)
}

/// How many bytes at the end may mean something else once more follow.
fn unfinished(bytes: &[u8]) -> usize {
    let end = &bytes[bytes.len().saturating_sub(LONGEST_SEQUENCE)..];
    let sequence = end.iter().rposition(|&byte| byte == 0x1b).map(|start| &end[start..]);
    match (sequence, end.utf8_chunks().last()) {
        (Some([_]), _) => 1,
        (Some([_, b'[', rest @ ..]), _) if rest.iter().all(|it| (b' '..=b'?').contains(it)) => {
            rest.len() + 2
        }
        _ if end.ends_with(b"\r") => 1,
        (_, last) => last.map_or(0, |last| last.invalid().len()),
    }
}

impl Painter {
    pub fn marking(marked: Option<Regex>) -> Self {
        Self { marked, ..Self::default() }
    }

    /// How many of the bytes given have not been painted yet.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    fn set_style(&mut self, codes: &str) {
        let mut codes = codes.split([';', ':']).map(|code| code.parse::<u32>().unwrap_or(0));
        while let Some(code) = codes.next() {
            match code {
                0 => (self.colour, self.is_bold) = (None, false),
                1 | 22 => self.is_bold = code == 1,
                30..=37 | 90..=97 => self.colour = Some(code % 10),
                39 => self.colour = None,
                38 | 48 => {
                    let mut next = || codes.next().unwrap_or(0);
                    let colour = match (next(), next()) {
                        (5, index @ 0..16) => index % 8,
                        (5, index @ 16..232) => nearest([36, 6, 1].map(|it| (index - 16) / it % 6)),
                        (5, _) => 7,
                        (_, red) => nearest([red, next(), next()]),
                    };
                    self.colour = if code == 38 { Some(colour) } else { self.colour };
                }
                _ => {}
            }
        }
    }

    fn write(&self, text: &str, html: &mut String) {
        let is_styled = !text.is_empty() && (self.colour.is_some() || self.is_bold);
        if is_styled {
            let bold = if self.is_bold { " bold" } else { "" };
            *html += &format!(r#"<span class="c{}{bold}">"#, self.colour.unwrap_or(7));
        }
        let mut done = 0;
        for found in self.marked.iter().flat_map(|marked| marked.find_iter(text)) {
            let (before, marked) = (&text[done..found.start()], found.as_str());
            *html += &format!("{}<mark>{}</mark>", show::text(before), show::text(marked));
            done = found.end();
        }
        *html += &show::text(&text[done..]).0;
        *html += if is_styled { "</span>" } else { "" };
    }

    pub fn paint(&mut self, piece: &[u8], is_last: bool) -> Markup {
        let mut bytes = [self.held.as_slice(), piece].concat();
        self.held = bytes.split_off(bytes.len() - if is_last { 0 } else { unfinished(&bytes) });
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let (mut html, mut done) = (String::new(), 0);
        for control in CONTROL.captures_iter(&text) {
            let whole = control.get_match();
            self.write(&text[done..whole.start()], &mut html);
            done = whole.end();
            if control.get(2).is_some_and(|kind| kind.as_str() == "m") {
                self.set_style(&control[1]);
            }
        }
        self.write(&text[done..], &mut html);
        Markup(html)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\x1b[1;31m<错>\x1b[0m\r\n\x1b[2Ka\x00\x1b[38;5;46mb\x1b[m\rc";

    #[test]
    fn colours_become_classes_and_markup_stays_text() {
        assert_eq!(
            Painter::default().paint(LOG.as_bytes(), true).0,
            "<span class=\"c1 bold\">&#60;错&#62;</span>\na<span class=\"c2\">b</span>\nc"
        );
    }

    #[test]
    fn a_log_that_is_cut_anywhere_reads_the_same() {
        let tags = Regex::new("<[^>]*>").unwrap();
        for cut in 0..LOG.len() {
            let (mut painter, (first, second)) = (Painter::default(), LOG.as_bytes().split_at(cut));
            let html = painter.paint(first, false).0 + &painter.paint(second, true).0;
            assert_eq!(tags.replace_all(&html, ""), "&#60;错&#62;\nab\nc", "cut at {cut}");
        }
    }
}

//! Reads XML into elements that know their file and line. Names are local: Oozie's namespaces
//! differ only by version.

use std::borrow::Cow;
use std::rc::Rc;

use encoding_rs::{Encoding, UTF_8};
use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::names::{excerpt, suggestion};

use crate::report::error;
use crate::{Bundle, Report};

pub const LARGEST_FILE: u64 = 4 << 20;
/// The parser recurses.
const DEEPEST: usize = 32;

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    /// Trimmed, and without comments.
    pub text: String,
    pub children: Vec<Element>,
    pub file: Rc<str>,
    pub line: u32,
    attributes: Vec<(String, String)>,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|it| it.0 == name).map(|it| it.1.trim())
    }

    pub fn required_attribute(&self, name: &str, report: &mut Report) -> Option<&str> {
        let found = self.attribute(name);
        if found.is_none() {
            self.error(report, format!("<{}> needs the attribute `{name}`", self.name));
        }
        found
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn required(&self, name: &str, report: &mut Report) -> Option<&Self> {
        let mut found = self.children.iter().filter(|child| child.name == name);
        let first = found.next();
        if first.is_none() {
            self.error(report, format!("<{}> needs a <{name}>", self.name));
        } else if let Some(second) = found.next() {
            second.error(report, format!("<{}> takes one <{name}>", self.name));
        }
        first
    }

    /// The children of the child `name`.
    pub fn under<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.all(name).flat_map(|child| &child.children)
    }

    /// Reports each child that is not among the space-separated `known`.
    pub fn allow(&self, known: &str, report: &mut Report) {
        for child in self.children.iter().filter(|it| !known.split(' ').any(|ok| ok == it.name)) {
            let (name, hint) = (excerpt(&child.name), suggestion(&child.name, known.split(' ')));
            child.error(report, format!("<{name}> is not supported in <{}>{hint}", self.name));
        }
    }

    pub fn error(&self, report: &mut Report, message: impl Into<String>) {
        report.error(&self.file, self.line, message);
    }

    pub fn warning(&self, report: &mut Report, message: impl Into<String>) {
        report.warning(&self.file, self.line, message);
    }
}

pub fn read(bundle: &mut Bundle, file: &str) -> Result<Element, Diagnostic> {
    if bundle.size(file).is_some_and(|size| size > LARGEST_FILE) {
        return Err(error(file, 1, format!("an XML file may have {} MiB", LARGEST_FILE >> 20)));
    }
    parse(file, &bundle.read(file)?)
}

pub fn parse(file: &str, bytes: &[u8]) -> Result<Element, Diagnostic> {
    let text = decode(bytes).map_err(|(line, message)| error(file, line, message))?;
    // Editors and templates leave blanks before the declaration, where XML allows none.
    let skipped = text.len() - text.trim_start().len();
    let breaks = text.match_indices('\n').map(|(at, _)| at);
    let breaks = Vec::from_iter(breaks);
    let line_at = |at: usize| breaks.partition_point(|&it| it < at + skipped) as u32 + 1;
    let text = &text[skipped..];
    if let Some(at) = too_deep(text) {
        return Err(error(file, line_at(at), format!("elements may be nested {DEEPEST} deep")));
    }
    let document = roxmltree::Document::parse(text).map_err(|cause| match cause {
        roxmltree::Error::DtdDetected => error(
            file,
            line_at(text.find("<!DOCTYPE").unwrap_or(0)),
            "a DOCTYPE is refused, with the entities that it could declare; use properties",
        ),
        _ => {
            let line = cause.pos().row + line_at(0) - 1;
            error(file, line, format!("this is not well-formed XML: {cause}"))
        }
    })?;
    Ok(convert(document.root_element(), &file.into(), &line_at))
}

/// The text as far as it can be read, to see what kind of file it is.
pub fn loosely(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// By its BOM, else by its declaration, else as UTF-8.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, (u32, String)> {
    let declared = || {
        let head =
            bytes.trim_ascii_start().strip_prefix(b"<?xml")?.split(|it| *it == b'>').next()?;
        str::from_utf8(head).ok()?.split_once("encoding")?.1.split(['"', '\'']).nth(1)
    };
    let encoding = match declared() {
        // A declaration that reads as ASCII is not in UTF-16, whatever it says.
        Some(name) => Encoding::for_label_no_replacement(name.as_bytes())
            .map(Encoding::output_encoding)
            .ok_or_else(|| (1, format!("unknown encoding `{}`", excerpt(name))))?,
        None => UTF_8,
    };
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, used, true) => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            let advice = "save it as UTF-8, or declare its encoding, such as GBK, in `<?xml ?>`";
            Err((line as u32, format!("this text is not {}; {advice}", used.name())))
        }
    }
}

/// Where the first element is that lies too deep.
fn too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        at += text[at..].find('<')?;
        let rest = &text[at..];
        let skipped = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
        if let Some((start, end)) = skipped.into_iter().find(|it| rest.starts_with(it.0)) {
            at += start.len() + rest[start.len()..].find(end)?;
            continue;
        }
        let mut quote = None;
        let length = rest.find(|c| {
            if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
                quote = quote.xor(Some(c));
            }
            c == '>' && quote.is_none()
        })?;
        if rest.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !rest[..length].ends_with('/') {
            depth += 1;
        }
        if depth > DEEPEST {
            return Some(at);
        }
        at += length;
    }
}

fn convert(node: roxmltree::Node, file: &Rc<str>, line_at: &dyn Fn(usize) -> u32) -> Element {
    let texts = node.children().filter(|it| it.is_text()).filter_map(|it| it.text());
    let elements = node.children().filter(|it| it.is_element());
    Element {
        name: node.tag_name().name().into(),
        text: String::from_iter(texts).trim().into(),
        children: elements.map(|child| convert(child, file, line_at)).collect(),
        file: file.clone(),
        line: line_at(node.range().start),
        attributes: node.attributes().map(|it| (it.name().into(), it.value().into())).collect(),
    }
}

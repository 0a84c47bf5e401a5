//! What Azkaban's and Oozie's languages both take from Java's library.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');

/// As `Double.toString`: `4.0`, `3.5`, `1.0E7`.
pub(crate) fn double(real: f64) -> String {
    if real == 0.0 || (1e-3..1e7).contains(&real.abs()) {
        return format!("{real:?}");
    }
    let text = format!("{real:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// As `URLEncoder.encode`, but a space is `%20`, which means the same in a path as in a query.
pub(crate) fn url_encoded(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

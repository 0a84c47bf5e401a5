//! Sizes as people write them.

const UNITS: [(&str, u64); 10] = [
    ("", 1),
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let number = text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit =
        UNITS.iter().find(|(name, _)| text.trim()[number.len()..].eq_ignore_ascii_case(name));
    let bytes = unit.and_then(|(_, size)| number.trim().parse::<u64>().ok()?.checked_mul(*size));
    bytes.ok_or_else(|| {
        format!("{text:?} is not a size; write a whole number and a unit, such as 50GiB or 200MB")
    })
}

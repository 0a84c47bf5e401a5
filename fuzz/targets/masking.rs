//! The input is `SECRET,SECRET,...|LOG`, and each `¦` in the log cuts it into chunks.

use crate::mask::{Masker, Stream};

pub fn check(input: &str) {
    let Some((secrets, chunks)) = input.split_once('|') else { return };
    let masker = Masker::new(secrets.split(','));
    let log = chunks.replace('¦', "");
    let whole = masker.text(&log);

    // One with a `*` could be spelt by the mask itself.
    for secret in secrets.split(',').map(str::trim).filter(|it| !it.is_empty() && !it.contains('*'))
    {
        assert!(!whole.contains(secret), "{secret:?} shows in {whole:?}");
    }
    if !masker.secrets().iter().any(|secret| log.contains(secret)) {
        assert_eq!(whole, log, "a log with no secret was changed");
    }
    assert_eq!(streamed(&masker, chunks.split('¦').map(str::as_bytes)), whole);
    assert_eq!(streamed(&masker, log.as_bytes().chunks(1)), whole);
    assert_eq!(masker.reveal(&masker.conceal(&log)), log);
}

fn streamed<'a>(masker: &Masker, chunks: impl Iterator<Item = &'a [u8]>) -> String {
    let (mut stream, mut written) = (Stream::new(masker), Vec::new());
    chunks.for_each(|chunk| written.extend_from_slice(&stream.feed(chunk)));
    written.extend(stream.finish());
    String::from_utf8(written).expect("a mask cuts no character")
}

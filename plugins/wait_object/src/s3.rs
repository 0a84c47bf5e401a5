//! Looks at S3, with requests signed as in AWS Signature Version 4.

use hmac::{Hmac, KeyInit, Mac};
use millrace_plugin_sdk::host::Request;
use millrace_plugin_sdk::{Failure, With};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::{Look, Object, ask, server};

pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub const IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

/// Answers that no amount of waiting changes, with what to look at.
const MISTAKES: [(&str, &str); 6] = [
    ("InvalidAccessKeyId", "access_key_id"),
    ("SignatureDoesNotMatch", "secret_access_key"),
    ("InvalidToken", "session_token"),
    ("AuthorizationHeaderMalformed", "region"),
    ("PermanentRedirect", "region"),
    ("InvalidBucketName", "url"),
];

/// A URL that ends in a slash stands for any object under it.
pub fn look(object: &Object<'_>, with: &With<'_>, now: i64) -> Result<Look, Failure> {
    let (bucket, key) = (object.authority, object.path);
    let region = with.get("region").map_or(Ok("us-east-1"), |region| region.str())?.trim();
    if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(with.require("region")?.invalid("must be a name such as eu-west-1"));
    }
    let (scheme, base) = match with.get("endpoint") {
        Some(endpoint) => {
            server(&endpoint).map(|(scheme, at)| (scheme, format!("{at}/{bucket}")))?
        }
        // A name with a dot would not fit Amazon's certificate.
        None if bucket.contains(['.', ':']) => {
            ("https", format!("s3.{region}.amazonaws.com/{bucket}"))
        }
        None => ("https", format!("{bucket}.s3.{region}.amazonaws.com")),
    };
    let (host, root) = base.split_at(base.find('/').unwrap_or(base.len()));
    let is_prefix = key.ends_with('/');
    let (path, query) = if is_prefix {
        let prefix = utf8_percent_encode(key, RESERVED);
        (format!("{root}/"), format!("list-type=2&max-keys=1&prefix={prefix}"))
    } else {
        (format!("{root}/{}", utf8_percent_encode(key, IN_PATH)), String::new())
    };
    let url = format!("{scheme}://{host}{path}?{query}");
    let mut request = Request::new("GET", url.trim_end_matches('?'));
    request.headers.push(("host".into(), host.into()));
    // Unlike the answer to a HEAD, that to a GET of one byte says why it is a refusal.
    request.headers.extend((!is_prefix).then(|| ("range".into(), "bytes=0-0".into())));
    if with.get("access_key_id").is_some() || with.get("secret_access_key").is_some() {
        sign(&mut request, (&path, &query), with, region, now)?;
    }
    ask(request, |status, body| {
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
        Ok(match (status, code.map_or("", |(code, _)| code)) {
            (200, _) if is_prefix && body.contains("<Contents>") => Look::Found,
            (200, _) if is_prefix => Look::Missing(String::new()),
            // An empty object, such as a `_SUCCESS` marker, has no first byte to give.
            (206, _) | (416, "InvalidRange") | (403, "InvalidObjectState") => Look::Found,
            (200, _) if body.len() <= 1 => Look::Found,
            (404, "NoSuchKey") => Look::Missing(String::new()),
            (_, "") => Look::Missing(format!("{host} answered {status}, and not as S3 does")),
            (_, code) => match MISTAKES.iter().find(|(known, _)| *known == code) {
                Some((_, key)) => {
                    Err(Failure::fatal(format!("S3 answered {code}; check `{key}`")))?
                }
                // Whoever may not list a bucket is denied what is merely not there yet.
                None => Look::Missing(format!("S3 answered {status} {code}")),
            },
        })
    })
}

/// The headers that it has must be in order, and come before `x-amz-`.
fn sign(
    request: &mut Request,
    (path, query): (&str, &str),
    with: &With<'_>,
    region: &str,
    now: i64,
) -> Result<(), Failure> {
    let id = with.require("access_key_id")?.str()?.trim();
    let secret = with.require("secret_access_key")?.str()?.trim();
    let (time, no_body) = (timestamp(now), hex::encode(Sha256::digest("")));
    let headers = &mut request.headers;
    headers.push(("x-amz-content-sha256".into(), no_body.clone()));
    headers.push(("x-amz-date".into(), time.clone()));
    if let Some(token) = with.get("session_token") {
        headers.push(("x-amz-security-token".into(), token.str()?.trim().into()));
    }
    let names = Vec::from_iter(headers.iter().map(|(name, _)| name.as_str())).join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let digest = Sha256::digest(format!("GET\n{path}\n{query}\n{lines}\n{names}\n{no_body}"));
    let scope = [&time[..8], region, "s3", "aws4_request"];
    let signed = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), hex::encode(digest));
    let key = format!("AWS4{secret}").into_bytes();
    let signature = scope.into_iter().chain([signed.as_str()]).fold(key, |key, text| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        mac.chain_update(text).finalize().into_bytes().to_vec()
    });
    let (scope, signature) = (scope.join("/"), hex::encode(signature));
    let proof = format!("Credential={id}/{scope},SignedHeaders={names},Signature={signature}");
    headers.push(("authorization".into(), format!("AWS4-HMAC-SHA256 {proof}")));
    Ok(())
}

/// Such as `20270104T150000Z`, from milliseconds since 1970.
pub fn timestamp(now: i64) -> String {
    let (mut day, second) = (now / 86_400_000, now / 1000 % 86_400);
    let (mut year, mut month) = (1970, 1);
    loop {
        let length = match month {
            2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
            return format!("{year}{month:02}{:02}T{hour:02}{minute:02}{second:02}Z", day + 1);
        }
        (day, year, month) = (day - length, year + month / 12, month % 12 + 1);
    }
}

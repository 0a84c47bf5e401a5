//! The two HTML pages that clients read. People have the web UI.

use axum::http::StatusCode;
use axum::http::header::{LOCATION, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::refusal::Result;
use crate::session::{Visit, cookie, set_cookie};
use crate::wire::escape;

pub const SUCCESS: &str = "azkaban.success.message";
pub const FAILURE: &str = "azkaban.failure.message";
/// Some clients read the message from the cookie, so plain words stay as they are.
const NOT_IN_COOKIE: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b' ').remove(b'\'').remove(b'.').remove(b'_').remove(b'-');

/// Sends the client to the front page, which shows `message` once.
pub fn redirect_with(kind: &str, message: &str) -> Response {
    let message: String = message.chars().take(300).collect();
    let value = format!("\"{}\"", utf8_percent_encode(&message, NOT_IN_COOKIE));
    let headers = [(LOCATION, "/".to_owned()), (SET_COOKIE, set_cookie(kind, &value))];
    (StatusCode::FOUND, headers).into_response()
}

fn page(head: &Parts, content: &str) -> Response {
    let (mut messages, mut shown) = (String::new(), Vec::new());
    for (kind, class) in [(SUCCESS, "success"), (FAILURE, "danger")] {
        if let Some(value) = cookie(head, kind) {
            let message = escape(&percent_decode_str(&value).decode_utf8_lossy());
            messages += &format!("<p class=\"alert alert-{class}\">{message}</p>\n");
            shown.push((SET_COOKIE, set_cookie(kind, "")));
        }
    }
    let headers = [
        ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
        ("cache-control", "no-store"),
        // The address may hold a session id.
        ("referrer-policy", "no-referrer"),
    ];
    let html = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Millrace</title>\n\
         <p>This page is for Azkaban's clients. <a href=\"/ui\">Open Millrace</a>.</p>\n\
         {messages}{content}</html>\n"
    );
    (headers, AppendHeaders(shown), Html(html)).into_response()
}

/// Clients know it by its comment, or by the whole line of its script, which is never loaded.
/// A browser that was given only the server's address goes on to the web UI.
pub fn login(head: &Parts) -> Response {
    let content = "<meta http-equiv=\"refresh\" content=\"0; url=/ui\">\n\
        <div class=\"login\">\n<p>You are not logged in.</p>\n<template>\n  \
        <script type=\"text/javascript\" src=\"/js/azkaban/view/login.js\"></script>\n\
        </template>\n</div><!-- /.login -->\n";
    page(head, content)
}

pub async fn projects(visit: &Visit, head: &Parts) -> Result<Response> {
    let mut content = String::new();
    for project in visit.team.projects().await? {
        content += &format!(
            "<div class=\"project-info\">\n<h4><a href=\"/ui\">{}</a></h4>\n\
             <p class=\"project-description\">{}</p>\n\
             <p class=\"project-last-modified\">Last modified on <strong>{}</strong> by\n\
             <strong>{}</strong>.</p>\n</div>\n",
            escape(&project.name),
            escape(&project.description),
            project.changed_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
            escape(&visit.as_logged_in(&project.changed_by)),
        );
    }
    Ok(page(head, &content))
}

//! What was sent from one of a page's forms, and what came of it. The field `do` says which form.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequest, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use jiff::Timestamp;
use millrace_flow::context::Secret;
use millrace_flow::diagnostic::Diagnostic;

use super::parts::Button;
use crate::failure::{Failure, Result};
use crate::pages::parts::given;
use crate::show::{self, Markup};
use crate::transfer::{self, Upload};
use crate::visit::Frame;

/// A credential. It is in the answer to the form that made it, and so in no address or cookie.
pub struct Once {
    pub title: String,
    pub secret: Secret,
    pub expires_at: Option<Timestamp>,
    pub advice: String,
    pub command: String,
}

pub enum Done {
    /// A message, on the same page.
    Said(String),
    /// A page to go on to, and a message there.
    Left(String, String),
    Revealed(Once),
    Warned(String, Vec<Diagnostic>),
}

#[derive(Default)]
pub struct Form {
    /// The name in the page's path, such as a pool's.
    pub subject: String,
    pub error: Option<String>,
    pub warning: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
    pub once: Option<Once>,
    status: StatusCode,
    csrf: Markup,
    fields: Vec<(String, String)>,
    upload: Option<Upload>,
}

impl Form {
    pub fn blank(frame: &Frame, path: &RawPathParams) -> Self {
        let subject = path.iter().find(|(name, _)| *name != "team").map_or("", |(_, value)| value);
        Self { subject: subject.to_owned(), csrf: frame.csrf(), ..Self::default() }
    }

    pub async fn read(frame: &Frame, path: &RawPathParams, request: Request) -> Result<Self> {
        let media_type = request.headers().get(CONTENT_TYPE);
        let (fields, upload) = match media_type
            .is_some_and(|it| it.as_bytes().starts_with(b"multipart/"))
        {
            // The API would refuse too, but only once the file had taken up the disk.
            true if !frame.can_develop() => {
                let detail = "uploading needs the role `developer`";
                return Err(Failure::new(StatusCode::FORBIDDEN, detail));
            }
            true => transfer::receive(request).await?,
            false => match axum::Form::<Vec<(String, String)>>::from_request(request, &()).await {
                Ok(axum::Form(fields)) => (fields, None),
                Err(rejection) => return Err(Failure::invalid(rejection.body_text())),
            },
        };
        Ok(Self { fields, upload, ..Self::blank(frame, path) })
    }

    /// Every value of a field, exactly as it was sent.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn raw(&self, name: &str) -> &str {
        self.fields.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub fn get(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        given(self.raw(name))
    }

    /// With the line ends that were typed, which a browser sends as CRLF, and none at the end.
    pub fn lines(&self, name: &str) -> String {
        self.raw(name).replace("\r\n", "\n").trim_end_matches('\n').to_owned()
    }

    pub fn secret(&self, name: &str) -> Secret {
        self.lines(name).into()
    }

    /// Names with commas or blanks between them.
    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).split(|c: char| matches!(c, ',' | '，') || c.is_whitespace());
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let refuse = |error| Failure::invalid(format!("`{name}` cannot be read: {error}"));
        self.get(name).parse().map_err(refuse)
    }

    pub fn parse_given<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.optional(name).map(|_| self.parse(name)).transpose()
    }

    pub fn upload(&self) -> Result<&Upload> {
        self.upload.as_ref().ok_or_else(|| Failure::invalid("choose a file to upload"))
    }

    pub fn action(&self) -> &str {
        self.get("do")
    }

    pub fn unknown<T>(&self) -> Result<T> {
        Err(Failure::invalid("this page has no such form; load it again"))
    }

    pub fn refuse(&mut self, failure: Failure) -> Result<()> {
        if failure.status == StatusCode::UNAUTHORIZED {
            return Err(failure);
        }
        (self.status, self.error) = (failure.status, Some(failure.detail));
        self.diagnostics = failure.diagnostics;
        Ok(())
    }

    /// Where to go and what to say there, unless the page itself is to show the outcome.
    pub fn settle(
        &mut self,
        frame: &Frame,
        done: Result<Done>,
    ) -> Result<Option<(String, String)>> {
        match done {
            Ok(Done::Said(message)) => return Ok(Some((frame.path.clone(), message))),
            Ok(Done::Left(to, message)) => return Ok(Some((to, message))),
            Ok(Done::Revealed(once)) => self.once = Some(once),
            Ok(Done::Warned(message, diagnostics)) => {
                (self.warning, self.diagnostics) = (Some(message), diagnostics);
            }
            Err(failure) => self.refuse(failure)?,
        }
        Ok(None)
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// What was typed into the form `action`, if that was refused. Never ask this for a secret.
    pub fn typed(&self, action: &str, name: &str) -> &str {
        if self.error.is_some() && self.action() == action { self.get(name) } else { "" }
    }

    /// The hidden fields of the form `action`.
    pub fn does(&self, action: impl Display) -> Markup {
        let action = show::text(action);
        Markup(format!(r#"{}<input type="hidden" name="do" value="{action}">"#, self.csrf))
    }

    /// A form that is only a button, and does `action` to the thing called `name`.
    pub fn button(&self, action: impl Display, name: impl Display, label: impl Display) -> Button {
        Button::new(self.does(action), name.to_string(), label.to_string())
    }
}

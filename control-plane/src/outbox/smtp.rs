//! Handing mail to an SMTP server.

use lettre::Message;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use millrace_protocol::address::{Guard, Refused};
use millrace_protocol::agent::Connection;
use serde_json::Value;
use url::Url;

use super::target::text;
use super::{AlertRecord, Undelivered, one_line};

const MOST_RECIPIENTS: usize = 100;
const LONGEST_LIST: usize = 16 * 1024;
const GOODBYE_LIMIT: std::time::Duration = std::time::Duration::from_secs(1);

pub struct Relay {
    host: String,
    port: u16,
    starts_encrypted: bool,
    login: Option<Credentials>,
    from: Mailbox,
    to: Vec<String>,
}

/// The addresses in a list, or in text with commas between them.
pub fn recipients(value: Option<&Value>) -> Result<Vec<String>, String> {
    let parts = match value {
        None | Some(Value::Null) => &[],
        Some(Value::Array(parts)) => &parts[..],
        Some(one) => std::slice::from_ref(one),
    };
    let mut all = Vec::new();
    for part in parts {
        let plain = |text: &&str| text.len() <= LONGEST_LIST && !text.contains(char::is_control);
        let parsed = part.as_str().map(str::trim).filter(plain).map(str::parse::<Mailboxes>);
        let Some(Ok(mailboxes)) = parsed else {
            return Err(format!("`to`: {} is not a mail address", one_line(&part.to_string())));
        };
        all.extend(mailboxes.iter().map(|mailbox| mailbox.email.to_string()));
        if all.len() > MOST_RECIPIENTS {
            return Err(format!("`to` may have at most {MOST_RECIPIENTS} addresses"));
        }
    }
    Ok(all)
}

impl Relay {
    pub(super) fn new(connection: &Connection, url: &Url) -> Result<Self, String> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err("give `user` and `password` as keys of their own, not in `url`".into());
        }
        let host = url.host_str().ok_or("`url` needs a host, as in smtp://mail.example.com:587")?;
        let login = match (text(connection, "user"), text(connection, "password")) {
            (Some(user), Some(password)) => Some(Credentials::new(user.into(), password.into())),
            (None, None) => None,
            _ => return Err("give both `user` and `password` as text, or neither".into()),
        };
        let from = text(connection, "from").filter(|from| !from.contains(char::is_control));
        let starts_encrypted = url.scheme() == "smtps";
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(if starts_encrypted { 465 } else { 25 }),
            starts_encrypted,
            login,
            from: from.and_then(|it| it.parse().ok()).ok_or("`from` must be a mail address")?,
            to: recipients(connection.with.get("to"))?,
        })
    }

    /// The same server, with `to` in place of the connection's recipients.
    pub fn addressed(self, to: Vec<String>) -> Self {
        Self { to, ..self }
    }

    fn message(&self, record: &AlertRecord) -> Result<Message, Box<dyn std::error::Error>> {
        let alert = &record.alert;
        let own = record.mail.as_ref().map(|mail| &mail.to).filter(|to| !to.is_empty());
        let to = Some(own.unwrap_or(&self.to)).filter(|to| !to.is_empty());
        // The same for every attempt, so that a mailbox can drop a repeat.
        let (created, domain) = (alert.created_at.as_millisecond(), self.from.email.domain());
        let is_html = record.mail.as_ref().is_some_and(|mail| mail.is_html);
        let mut message = Message::builder()
            .from(self.from.clone())
            .message_id(Some(format!("<millrace.{}.{created}@{domain}>", alert.id)))
            .subject(one_line(&alert.subject))
            .header(if is_html { ContentType::TEXT_HTML } else { ContentType::TEXT_PLAIN });
        for address in to.ok_or("there is no one to send it to; give `to`")? {
            message = message.to(Mailbox::new(None, address.parse()?));
        }
        for address in record.mail.iter().flat_map(|mail| &mail.cc) {
            message = message.cc(Mailbox::new(None, address.parse()?));
        }
        for address in record.mail.iter().flat_map(|mail| &mail.bcc) {
            message = message.bcc(Mailbox::new(None, address.parse()?));
        }
        Ok(message.body(alert.body.clone())?)
    }

    pub(super) async fn send(&self, record: &AlertRecord, guard: Guard) -> Result<(), Undelivered> {
        let message = self.message(record).map_err(|why| Undelivered::ForGood(why.to_string()))?;
        let addresses = guard.look_up(&self.host, self.port).await.map_err(|why| match why
            .downcast_ref::<Refused>()
        {
            Some(refused) => refused.into(),
            None => Undelivered::ForNow(format!("cannot look up {}: {why}", self.host)),
        })?;
        let (name, tls) = (ClientId::default(), || TlsParameters::new(self.host.clone()));
        let at_once = self.starts_encrypted.then(tls).transpose()?;
        let mut smtp =
            AsyncSmtpConnection::connect_tokio1(&addresses[..], None, &name, at_once, None).await?;
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        // A relay on this host seldom has a certificate for that address, and needs none.
        if smtp.can_starttls() && !is_local {
            smtp.starttls(tls()?, &name).await?;
        }
        if let Some(login) = &self.login {
            check_privacy(smtp.is_encrypted(), is_local)?;
            smtp.auth(DEFAULT_MECHANISMS, login).await?;
        }
        smtp.send(message.envelope(), &message.formatted()).await?;
        // It has been accepted, however the parting goes.
        drop(tokio::time::timeout(GOODBYE_LIMIT, smtp.quit()).await);
        Ok(())
    }
}

fn check_privacy(is_encrypted: bool, is_local: bool) -> Result<(), Undelivered> {
    let why =
        "the mail server offers no STARTTLS, and a password is not sent in clear; try smtps://";
    if is_encrypted || is_local { Ok(()) } else { Err(Undelivered::ForGood(why.into())) }
}

impl From<lettre::transport::smtp::Error> for Undelivered {
    fn from(error: lettre::transport::smtp::Error) -> Self {
        let why = one_line(&format!("the mail server: {error}"));
        if error.is_permanent() || error.is_client() {
            Self::ForGood(why)
        } else {
            Self::ForNow(why)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_password_goes_in_clear_only_to_this_host() {
        assert!(check_privacy(true, false).is_ok() && check_privacy(false, true).is_ok());
        assert!(matches!(check_privacy(false, false), Err(Undelivered::ForGood(_))));
    }

    #[test]
    fn recipients_are_addresses_and_nothing_more() {
        let to = json!(["a@example.test, Bo <b@example.test>", "c@example.test"]);
        assert_eq!(
            recipients(Some(&to)).unwrap(),
            ["a", "b", "c"].map(|it| format!("{it}@example.test"))
        );
        for bad in [json!("a@example.test\r\nBcc: b@example.test"), json!("nobody"), json!([1])] {
            assert!(recipients(Some(&bad)).unwrap_err().contains("is not a mail address"), "{bad}");
        }
    }
}

//! Making the HTTP request of a job's callback. Its URL and headers may hold a token, so only the
//! host is ever shown.

use millrace_protocol::address::{Guard, Refused, root_cause};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Undelivered, one_line};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    url: String,
    method: String,
    headers: Vec<(String, String)>,
    body: Option<String>,
}

impl Call {
    fn url(&self) -> Result<Url, String> {
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| "its URL must start with https:// or http:// and name a host".into())
    }

    /// What stands for it in the list of alerts. Calls to one server are made in order.
    pub fn target(&self) -> Result<String, String> {
        Ok(one_line(&self.url()?.origin().ascii_serialization()))
    }

    pub(super) async fn send(&self, guard: Guard) -> Result<(), Undelivered> {
        let url = self.url().map_err(Undelivered::ForGood)?;
        guard.check_url(&url).map_err(|refused| Undelivered::from(&refused))?;
        let method: Method = self.method.parse().unwrap_or_default();
        let exchange = async {
            let mut request = guard.http_client()?.request(method, url);
            for (name, value) in &self.headers {
                request = request.header(name, value);
            }
            if let Some(body) = &self.body {
                request = request.body(body.clone());
            }
            request.send().await
        };
        let answer = exchange.await.map_err(|error: reqwest::Error| {
            let error = error.without_url();
            let why = one_line(&format!("the call failed: {}", root_cause(&error)));
            match root_cause(&error).downcast_ref::<Refused>() {
                Some(refused) => refused.into(),
                None if error.is_builder() => Undelivered::ForGood(why),
                None => Undelivered::ForNow(why),
            }
        })?;
        let why = format!("the server answered {}", answer.status());
        match answer.status().as_u16() {
            200..300 => Ok(()),
            408 | 429 | 500.. => Err(Undelivered::ForNow(why)),
            _ => Err(Undelivered::ForGood(why)),
        }
    }
}

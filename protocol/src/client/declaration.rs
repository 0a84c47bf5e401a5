//! Making teams as a declaration says. For the operator.

use reqwest::Method;

use super::{Client, Result};
use crate::api::{Applied, Declaration};

impl Client {
    /// Not repeated by itself, as a repeat would not show the credentials of a lost answer.
    pub async fn apply(&self, declaration: &Declaration, dry_run: bool) -> Result<Applied> {
        let call = self.call(Method::PUT, &["declaration"]).query("dry_run", Some(dry_run));
        call.body(declaration).json().await
    }
}

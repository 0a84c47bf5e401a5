//! The loop that answers what the scheduler asks of the database.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::error::Result;

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Gives `answer` up to `most` at a time, again and again until it succeeds. Ends with the writer.
pub async fn in_batches<T, F: Future<Output = Result<()>>>(
    mut asked: mpsc::UnboundedReceiver<T>,
    most: usize,
    answer: impl Fn(Arc<[T]>) -> F,
) {
    let mut received = Vec::new();
    while asked.recv_many(&mut received, most).await > 0 {
        let batch: Arc<[T]> = std::mem::take(&mut received).into();
        while answer(batch.clone()).await.is_err() && !asked.is_closed() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

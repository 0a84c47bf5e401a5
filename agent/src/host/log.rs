//! What one call logs, or prints through WASI, up to a limit.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

use crate::locked;

pub const MAX_LOG: usize = 256 * 1024;
const MAX_LAST_WORDS: usize = 4 * 1024;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Written>>);

#[derive(Default)]
struct Written {
    bytes: Vec<u8>,
    full: bool,
    last: Vec<u8>,
}

impl Log {
    /// Keeps all of `bytes` or none, since half of a secret would escape masking.
    pub fn write(&self, bytes: &[u8]) {
        let mut written = self.lock();
        // Runtimes written in Rust, such as Python's, follow the cause of a crash with this advice.
        if !bytes.trim_ascii().is_empty() && !bytes.starts_with(b"note: run with `RUST_BACKTRACE") {
            written.last = if bytes.len() <= MAX_LAST_WORDS { bytes.into() } else { Vec::new() };
        }
        written.full |= written.bytes.len() + bytes.len() > MAX_LOG;
        if !written.full {
            written.bytes.extend(bytes);
        }
    }

    /// The last thing written. Before a crash it is the panic's message.
    pub fn last_words(&self) -> String {
        String::from_utf8_lossy(self.lock().last.trim_ascii()).into_owned()
    }

    pub fn is_flooded(&self) -> bool {
        self.lock().full
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.lock().bytes)
    }

    fn lock(&self) -> MutexGuard<'_, Written> {
        locked(&self.0)
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for Log {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(bytes);
        let is_full = self.is_flooded();
        Poll::Ready(if is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

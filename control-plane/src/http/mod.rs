//! The server's side of the network: connections, TLS, and who is at the other end.

mod connections;
mod eager;
mod origin;
mod tls;

pub use connections::serve;
pub use origin::{Admission, Network, Origin};
pub use tls::{Tls, TlsFiles};

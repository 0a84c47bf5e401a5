//! What crosses the network: the REST API's types, the agent protocol, and a client for both.

pub mod address;
pub mod agent;
pub mod api;
pub mod client;
pub mod offer;
pub mod parcel;

/// `bytes` random bytes from the operating system, in hexadecimal.
pub fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    getrandom::fill(&mut buffer).expect("the operating system has no source of randomness");
    hex::encode(buffer)
}

//! A TCP relay on loopback: a stretch of network that a test can break.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Sound,
    /// Connections are closed, and so are new ones.
    Cut,
    /// Bytes wait, and arrive late.
    Stalled,
    /// Requests arrive, and their answers are lost.
    Deaf,
}

pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    link: Link,
    target: Option<String>,
    connections: HashMap<usize, [Arc<TcpStream>; 2]>,
    lost: Vec<u8>,
    is_dropped: bool,
}

impl Relay {
    /// With no target, it closes every connection.
    pub fn to(target: Option<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (connections, lost) = Default::default();
        let state = State { link: Link::Sound, target, connections, lost, is_dropped: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let relay = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for (number, caller) in listener.incoming().flatten().enumerate() {
                let mut state = shared.state.lock().unwrap();
                if state.is_dropped {
                    return;
                }
                let target = state.target.as_ref().filter(|_| state.link != Link::Cut);
                let Some(Ok(callee)) = target.map(TcpStream::connect) else { continue };
                let ends = [caller, callee].map(Arc::new);
                for from in 0..2 {
                    _ = ends[from].set_nodelay(true);
                    let (shared, ends) = (shared.clone(), ends.clone());
                    thread::spawn(move || {
                        shared.carry(&ends[from], &ends[1 - from], from == 1);
                        close(&ends);
                        shared.state.lock().unwrap().connections.remove(&number);
                    });
                }
                state.connections.insert(number, ends);
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn lead_to(&self, target: Option<String>) {
        self.shared.state.lock().unwrap().target = target;
    }

    pub fn set(&self, link: Link) {
        let mut state = self.shared.state.lock().unwrap();
        // A stream with a hole in it is not something that TCP delivers.
        if link == Link::Cut || state.link == Link::Deaf {
            state.connections.values().for_each(close);
        }
        state.link = link;
        self.shared.changed.notify_all();
    }

    /// The answers that were lost while it was deaf.
    pub fn lost(&self) -> String {
        String::from_utf8_lossy(&self.shared.state.lock().unwrap().lost).into_owned()
    }
}

impl Shared {
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream, is_answer: bool) {
        let mut buffer = [0; 16 * 1024];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let state = self.state.lock().unwrap();
            let mut state = self.changed.wait_while(state, |it| it.link == Link::Stalled).unwrap();
            if length == 0 {
                return;
            } else if is_answer && state.link == Link::Deaf {
                state.lost.extend(&buffer[..length]);
                continue;
            }
            drop(state);
            if to.write_all(&buffer[..length]).is_err() {
                return;
            }
        }
    }
}

fn close(ends: &[Arc<TcpStream>; 2]) {
    ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Link::Cut);
        self.shared.state.lock().unwrap().is_dropped = true;
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
    }
}

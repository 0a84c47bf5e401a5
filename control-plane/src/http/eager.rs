//! A connection wakes itself whenever it hands a body to its handler. Tokio takes that for a task
//! with more work than its share and wakes another thread, which costs more than the request.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// So that a long transfer still lets other tasks run.
const POLLS_IN_A_ROW: usize = 4;

const ASLEEP: u8 = 0;
const POLLED: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Signal {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            self.task.wake();
        }
    }
}

/// Awaits `future`, polling it again at once if it was woken while it was being polled.
pub async fn eagerly<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let signal = Arc::<Signal>::default();
    let waker = Waker::from(signal.clone());
    poll_fn(|context| {
        signal.task.register(context.waker());
        for _ in 0..POLLS_IN_A_ROW {
            signal.state.swap(POLLED, SeqCst);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            if poll.is_ready()
                || signal.state.compare_exchange(POLLED, ASLEEP, SeqCst, SeqCst).is_ok()
            {
                return poll;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

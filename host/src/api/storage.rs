//! Device memory that knows which streams may still be using it.
//!
//! A call returns while its kernels run, so borrows alone can't protect their memory. Each allocation therefore lists
//! the streams that used it. Another stream waits for those on the card; the host waits for them before it reads,
//! writes or frees. Calls that stay on one stream wait for nothing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::backend::Buffer;
use crate::driver::{self, Context, Event};
use crate::{Error, Result};

/// A stream, as allocations remember it.
pub struct Queue {
    pub stream: driver::Stream,
    /// Its owner is gone and its work is done. The handle of a borrowed stream is then no longer valid.
    closed: Mutex<bool>,
    /// Whether any allocation ever listed it.
    listed: AtomicBool,
}

impl Queue {
    pub fn new(stream: driver::Stream) -> Arc<Self> {
        Arc::new(Self { stream, closed: Mutex::new(false), listed: AtomicBool::new(false) })
    }

    /// Finishes the work on our allocations, so that they can forget this stream.
    pub fn close(&self) {
        if self.listed.load(Ordering::Relaxed) {
            // A failure here is sticky: the next call reports it, and nothing runs any more.
            let _ = self.stream.get().synchronize();
        }
        *lock(&self.closed) = true;
    }

    /// An event at the present end of the queue, unless the queue is closed.
    fn mark(&self) -> Result<Option<Arc<Event>>> {
        let closed = lock(&self.closed);
        if *closed {
            return Ok(None);
        }
        let event = Event::new(self.stream.get().context())?;
        self.stream.get().record(&event)?;
        Ok(Some(Arc::new(event)))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What is done to an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

struct User {
    queue: Arc<Queue>,
    wrote: bool,
    /// A place after its last write. Readers wait for this, not for whatever the stream has been given since.
    written: Option<Arc<Event>>,
}

impl User {
    /// What someone with `access` must wait for.
    fn hurdle(&mut self, access: Access) -> Result<Option<Arc<Event>>> {
        match access {
            Access::Write => return self.queue.mark(),
            Access::Read if self.wrote && self.written.is_none() => self.written = self.queue.mark()?,
            Access::Read => {}
        }
        Ok(self.written.clone())
    }
}

/// One allocation.
pub struct Storage {
    /// Dropped before the buffer, which makes the free wait.
    users: Users,
    buffer: Buffer,
    /// `None` on the emulator.
    context: Option<Context>,
}

#[derive(Default)]
struct Users(Mutex<Vec<User>>);

impl Users {
    /// Waits until the host may have `access`.
    fn settle(&self, access: Access) -> Result<()> {
        let hurdles: Vec<_> = lock(&self.0).iter_mut().map(|user| user.hurdle(access)).collect::<Result<_>>()?;
        hurdles.iter().flatten().try_for_each(|event| event.synchronize())
    }
}

impl Drop for Users {
    fn drop(&mut self) {
        // As in `Queue::close`.
        let _ = self.settle(Access::Write);
    }
}

impl Storage {
    pub fn new(buffer: Buffer, context: Option<Context>) -> Self {
        Self { users: Users::default(), buffer, context }
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    pub fn bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// The buffer, once no stream writes it.
    pub fn for_reading(&self) -> Result<&Buffer> {
        self.users.settle(Access::Read).map(|()| &self.buffer)
    }

    /// The buffer, once no stream uses it.
    pub fn for_writing(&mut self) -> Result<&mut Buffer> {
        self.users.settle(Access::Write)?;
        lock(&self.users.0).clear();
        Ok(&mut self.buffer)
    }

    /// Gives up the buffer, once no stream uses it.
    pub fn into_buffer(mut self) -> Result<Buffer> {
        self.for_writing()?;
        Ok(self.buffer)
    }

    /// Refuses memory of another card, or of the emulator on a card.
    pub fn require_in(&self, context: Option<Context>, name: &str) -> Result<()> {
        if self.context == context {
            return Ok(());
        }
        Err(Error::input(format!("{name} was made by a handle for another device; copy it through the host")))
    }

    /// Makes `queue` wait for the other streams whose work must come before this `access`.
    pub fn prepare(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let mut users = lock(&self.users.0);
        let is_ours = |user: &User| Arc::ptr_eq(&user.queue, queue);
        for user in users.iter_mut().filter(|user| !is_ours(user)) {
            if let Some(event) = user.hurdle(access)? {
                queue.stream.get().wait_for(&event)?;
            }
        }
        // From now on a writer stands for all that it waits for.
        users.retain(|user| is_ours(user) || (access == Access::Read && !*lock(&user.queue.closed)));
        list(&mut users, queue, access);
        Ok(())
    }

    /// Notes work that is now on `queue`. A thread with another part of the matrix may have come by since `prepare`.
    pub fn commit(&self, queue: &Arc<Queue>, access: Access) {
        list(&mut lock(&self.users.0), queue, access);
    }
}

fn list(users: &mut Vec<User>, queue: &Arc<Queue>, access: Access) {
    let index = users.iter().position(|user| Arc::ptr_eq(&user.queue, queue)).unwrap_or_else(|| {
        queue.listed.store(true, Ordering::Relaxed);
        users.push(User { queue: Arc::clone(queue), wrote: false, written: None });
        users.len() - 1
    });
    if access == Access::Write {
        (users[index].wrote, users[index].written) = (true, None);
    }
}

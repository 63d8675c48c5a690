//! Running programs, for a protocol outside this crate.

use std::sync::Arc;

use super::session::{Connection, Session};
use crate::session::channel::{Controls, Request, Sink, request};

/// Starts the program in the session's pod, claiming one if need be. Dropping the controls hangs it up.
pub fn start(session: &Arc<Session>, connection: &Arc<Connection>, request: Request, sink: impl Sink) -> Controls {
    request::start(&session.inner, &connection.inner, request, sink)
}

/// A shell that lasts from call to call, for a visitor who sends whole commands and gets whole answers.
pub mod lasting {
    use std::sync::{Arc, Weak};
    use std::time::Duration;

    use futures::future::OptionFuture;
    use tokio_util::sync::CancellationToken;

    pub use crate::mcp::shell::call::{End, Reply};
    pub use crate::mcp::shell::plain::Output;

    use super::{Connection, Session};
    use crate::mcp::shell::call;
    use crate::mcp::shell::queue::CallQueue;
    use crate::session::lifecycle;

    pub struct Call {
        pub connection: Arc<Connection>,
        /// A command or, while one waits for input, its next line.
        pub text: String,
        pub timeout: Duration,
        pub cancelled: CancellationToken,
    }

    /// Runs calls one at a time, in the order in which they came. It claims the pod at the first that runs anything.
    #[derive(Clone)]
    pub struct LastingShell {
        session: Weak<lifecycle::Session>,
        queue: CallQueue,
    }

    impl LastingShell {
        pub fn new(session: &Arc<Session>) -> Self {
            Self { session: Arc::downgrade(&session.inner), queue: CallQueue::new(&session.inner) }
        }

        /// Takes its place in the queue at once, not when the future is first polled.
        pub fn call(&self, Call { connection, text, timeout, cancelled }: Call) -> impl Future<Output = Reply> + use<> {
            let call = call::Call { connection: connection.inner.clone(), text, timeout, cancelled };
            let reply = OptionFuture::from(self.session.upgrade().map(|session| self.queue.call(&session, call)));
            async move { reply.await.unwrap_or(End::SessionEnded.into()) }
        }
    }
}

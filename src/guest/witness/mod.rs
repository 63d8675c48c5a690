//! The witness: its start, and the loop that wakes its server.
//!
//! The server never waits. Whatever may take long, such as reading files, is the recorder thread's.

mod attempts;
mod backlog;
mod channel;
mod connections;
mod disk;
mod dns;
mod exec;
mod files;
mod leash;
mod limits;
mod network;
mod probe;
mod recorder;
mod server;
mod shared;
mod stream;
mod terminal;
mod wake;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Resource, Rlimit};

use self::backlog::Backlog;
use self::exec::Exec;
use self::files::{Files, Tree};
use self::limits::Limits;
use self::recorder::Recorder;
use self::server::Server;
use self::shared::Shared;
use self::wake::Bell;
use super::error::Doing;
use super::link::{HANDOVER_SOCKET, Handover, Link};
use super::poll::{is_ready, wait};
use super::sys;
use super::threads::spawn_vital;
use crate::wire::layout;

/// The socket for `attach`, in the witness's own volume. Its name, but no way to it, shows in `/proc/net/unix`.
const ATTACH_SOCKET: &str = "notify";
/// How long init may leave a request unread before the box counts as dead.
const INIT_PATIENCE: Duration = Duration::from_secs(10);

/// Puts this binary where the box's command expects it, whole or not at all.
fn install() -> io::Result<()> {
    let draft = Path::new(layout::INIT).with_extension("new");
    fs::copy(layout::GUEST, &draft).and_then(|_| fs::rename(draft, layout::INIT))
}

/// For the pod's hook, which keeps the kubelet from starting the box too soon.
pub fn await_installation() -> io::Result<()> {
    while !fs::exists(layout::INIT)? {
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// Hands this process's standard input and output to the witness, and lives as long as the witness uses them.
pub fn attach() -> io::Result<()> {
    let mut link = Link::connect(&format!("{}/{ATTACH_SOCKET}", layout::SPOOL_DIR)).doing("reaching the witness")?;
    link.send(&(), &[io::stdin().as_fd(), io::stdout().as_fd()])?;
    while link.fill().is_ok() {}
    Ok(())
}

pub fn run() -> io::Result<()> {
    install().doing("copying init into the shared volume")?;
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let terminate = sys::signal_fd(&[libc::SIGTERM])?;
    let resolver = dns::bind().doing("binding the resolver's port")?;
    let attaching = bind(layout::SPOOL_DIR, ATTACH_SOCKET)?;
    let Some(mut init) = meet_init(&terminate)?.map(Link::new) else { return Ok(()) };
    init.socket().set_write_timeout(Some(INIT_PATIENCE))?;

    let handover: Handover = init.receive().doing("taking the box's descriptors")?;
    let (events, proc, terminals) = (init.take_fd()?, init.take_fd()?, init.take_fd()?);
    let tree = Tree::new(handover, || init.take_fd())?;
    let limits = Limits::new(proc, init.take_fd().ok().map(File::from));
    let shared = Arc::new(Shared {
        backlog: Backlog::new()?,
        disk: Mutex::default(),
        probe_sockets: probe::Sockets::default(),
        setup: OnceLock::new(),
        host: OnceLock::new(),
        decoys: OnceLock::new(),
        collect: AtomicBool::new(false),
        dialled: Mutex::default(),
        is_offline: AtomicBool::new(false),
        is_crowded: AtomicBool::new(false),
        wake_recorder: Bell::new()?,
    });
    // The baseline is taken at once, while the listener is still learning that the pod runs.
    spawn_vital({
        let shared = shared.clone();
        move || Recorder::new(Files::new(tree, shared.clone())?, Link::new(events.into()), resolver, shared).run()
    })?;

    let mut server = Server::new(init, terminals, limits, shared.clone());
    loop {
        let fixed = [attaching.as_fd(), terminate.as_fd(), shared.backlog.bell.0.as_fd()].map(|fd| (fd, PollFlags::IN));
        let interests = fixed.into_iter().chain(server.interests());
        let mut fds: Vec<_> = interests.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        wait(&mut fds, server.timeout())?;
        let [attached, terminated, observed] = [0, 1, 2].map(|index| fds.get(index).is_some_and(is_ready));
        if observed {
            shared.backlog.bell.silence();
            server.hurry_evidence();
        }
        if attached && let Ok(exec) = attaching.accept().and_then(|(socket, _)| Exec::accept(socket)) {
            server.attach(exec);
        }
        if terminated && rustix::io::read(&terminate, &mut [0; 128]).is_ok() && server.may_terminate() {
            return Ok(());
        }
        server.turn();
    }
}

/// Binds by a relative name, which is all that `/proc/net/unix` then shows.
fn bind(directory: &str, name: &str) -> io::Result<UnixListener> {
    std::env::set_current_dir(directory)
        .and_then(|()| UnixListener::bind(name))
        .doing(&format!("binding in {directory}"))
}

/// Accepts one connection, ever, and leaves the shared volume empty. `None` if the pod is stopped first.
fn meet_init(terminate: &OwnedFd) -> io::Result<Option<UnixStream>> {
    let listener = bind(layout::SHARED_DIR, HANDOVER_SOCKET)?;
    let mut fds = [PollFd::new(terminate, PollFlags::IN), PollFd::new(&listener, PollFlags::IN)];
    while !fds.iter().any(is_ready) {
        wait(&mut fds, None)?;
    }
    if fds.first().is_some_and(is_ready) {
        return Ok(None);
    }
    let (socket, _) = listener.accept()?;
    fs::remove_file(HANDOVER_SOCKET)?;
    fs::remove_file(layout::INIT)?;
    Ok(Some(socket))
}

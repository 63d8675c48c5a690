//! The table of clients: who each is, and the session that it has from its first tool call.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::event::{Reason, source_of};
use crate::session::channel::lasting::LastingShell;
use crate::session::{Backlog, Connection, Keep, Session};

const TABLE_LIMIT: usize = 2048;
const USER: &str = "root";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// An `Mcp-Session-Id`.
    Issued(String),
    /// A source address, and what the client says that it is.
    Stateless(IpAddr, String),
}

pub(super) struct Client {
    source: IpAddr,
    came: Instant,
    backlog: Backlog,
    visit: Mutex<Option<(Weak<Session>, LastingShell)>>,
    /// The tool calls under way, by request id.
    pub calls: Mutex<HashMap<String, CancellationToken>>,
}

pub(super) struct Clients {
    table: Mutex<HashMap<Key, Arc<Client>>>,
    /// How long a client is remembered that calls no tool.
    patience: Duration,
}

impl Clients {
    pub fn new(patience: Duration) -> Self {
        Self { table: Mutex::default(), patience }
    }

    pub fn find(&self, key: &Key) -> Option<Arc<Client>> {
        self.table.locked().get(key).filter(|client| !client.is_gone(self.patience)).cloned()
    }

    /// Also says whether the client is new. In a full table, the source with the most clients that have no session
    /// loses its oldest; `None` means that all have one.
    pub fn find_or_add(&self, key: Key, source: IpAddr) -> Option<(Arc<Client>, bool)> {
        let mut table = self.table.locked();
        if let Some(client) = table.get(&key).filter(|client| !client.is_gone(self.patience)) {
            return Some((client.clone(), false));
        }
        table.retain(|_, client| !client.is_gone(self.patience));
        if table.len() >= TABLE_LIMIT {
            let idle: Vec<_> = table.iter().filter(|(_, client)| client.visit.locked().is_none()).collect();
            let mut held = HashMap::<_, usize>::new();
            idle.iter().for_each(|(_, client)| *held.entry(client.source).or_default() += 1);
            let weakest =
                idle.iter().max_by_key(|(_, client)| (held.get(&client.source), std::cmp::Reverse(client.came)));
            let key = weakest?.0.clone();
            table.remove(&key);
        }
        let (backlog, visit, calls) = Default::default();
        let client = Arc::new(Client { source: source_of(source), came: Instant::now(), backlog, visit, calls });
        table.insert(key, client.clone());
        Some((client, true))
    }

    /// Ends its session too.
    pub fn remove(&self, key: &Key) {
        let client = self.table.locked().remove(key);
        if let Some(session) = client.and_then(|client| client.visit.locked().as_ref()?.0.upgrade()) {
            session.end(Reason::ClientClosed);
        }
    }
}

impl Client {
    fn is_gone(&self, patience: Duration) -> bool {
        match &*self.visit.locked() {
            Some((session, _)) => session.upgrade().is_none_or(|session| session.is_ending()),
            None => self.came.elapsed() > patience,
        }
    }

    /// Makes the connection's events this client's, from here on.
    pub fn attend(&self, connection: &Connection) {
        let visit = self.visit.locked();
        let session = visit.as_ref().and_then(|(session, _)| session.upgrade());
        if !session.as_ref().is_some_and(|session| connection.is_in(session)) {
            connection.turn_to(Some(&self.backlog));
            if let Some(session) = session.filter(|session| session.enter(connection)) {
                session.begin(connection);
            }
        }
    }

    /// Opens the client's session, unless it has one. Follows [`Client::attend`].
    pub fn shell(&self, connection: &Connection) -> Result<LastingShell, Reason> {
        let mut visit = self.visit.locked();
        if let Some((_, shell)) = &*visit {
            let shell = shell.clone();
            drop(visit);
            // A call on another connection may have opened it meanwhile.
            self.attend(connection);
            return Ok(shell);
        }
        let session = connection.hub().reserve(connection, USER, Keep::UntilIdle)?;
        session.begin(connection);
        Ok(visit.insert((Arc::downgrade(&session), LastingShell::new(&session))).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_clients_pushes_out_only_its_own() {
        let clients = Clients::new(Duration::from_secs(3600));
        let add =
            |id: &str, source: &str| clients.find_or_add(Key::Issued(id.into()), source.parse().unwrap()).unwrap();
        add("other", "192.0.2.1");
        (0..TABLE_LIMIT + 10).for_each(|number| drop(add(&number.to_string(), "192.0.2.2")));
        assert_eq!(clients.table.locked().len(), TABLE_LIMIT);
        assert!(clients.find(&Key::Issued("other".into())).is_some());
        assert!(clients.find(&Key::Issued("0".into())).is_none());
    }
}

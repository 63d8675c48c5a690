//! Records each login attempt, and opens or joins a session for one that is accepted.

use russh::keys::{HashAlg, PublicKey};
use russh::server::Auth;

use super::config::methods;
use super::visit::Visit;
use crate::event::{Body, Login, Reason, Text};
use crate::session::{Admitted, Keep};

/// A longer name is recorded and refused: no system has one.
const USER_LIMIT: usize = 256;

pub(super) fn refusal() -> Auth {
    Auth::Reject { proceed_with_methods: Some(methods()), partial_success: false }
}

impl Visit {
    pub async fn try_password(&self, method: &str, user: &str, password: &[u8]) -> Auth {
        self.answered();
        let logins = &self.connection.hub().logins;
        let admitted = logins.password(self.connection.origin().src_ip, user, password).await;
        let login = Login { method: method.into(), password: Some(Text::from(password)), ..Login::default() };
        self.decide(user, login, admitted)
    }

    /// `proved` says whether the client has signed with the key, or only asks whether it would do.
    pub fn try_key(&self, user: &str, key: &PublicKey, proved: bool) -> Auth {
        let text = PublicKey::from(key.key_data().clone()).to_openssh().unwrap_or_default();
        let admitted = self.connection.hub().logins.key(user, &text);
        if admitted.is_some() && !proved {
            return Auth::Accept;
        }
        let fingerprint = Some(key.fingerprint(HashAlg::Sha256).to_string());
        self.decide(
            user,
            Login { method: "publickey".into(), key: Some(text), fingerprint, ..Login::default() },
            admitted,
        )
    }

    fn decide(&self, user: &str, login: Login, admitted: Option<Admitted>) -> Auth {
        let (connection, hub) = (&self.connection, self.connection.hub());
        let login = Login { username: user.into(), ..login };
        let Some(Admitted { planted_by }) = admitted else {
            self.refused(login);
            return refusal();
        };
        let login = Login { planted_by, ..login };
        let session = match hub.rejoin(connection, user) {
            Some(session) => Ok(session),
            None if user.len() > USER_LIMIT => Err(Reason::Limit),
            None => hub.reserve(connection, user, Keep::WhileConnected),
        };
        match session {
            Ok(session) => {
                connection.emit(Body::LoginAccepted(login));
                session.begin(connection);
                self.logged_in(session);
                Auth::Accept
            }
            Err(reason) => {
                self.refused(Login { reason: Some(reason), ..login });
                refusal()
            }
        }
    }
}

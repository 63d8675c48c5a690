//! Why a Honeypot is not Ready, in the words that its owner reads.

/// A cause, and whether time alone will mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Problem {
    pub reason: String,
    pub message: String,
    /// Someone has to act.
    pub stalled: bool,
}

impl Problem {
    const API_ERROR: &str = "ApiError";

    pub fn stalled(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), stalled: true }
    }

    pub fn waiting(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { stalled: false, ..Self::stalled(reason, message) }
    }

    /// A call that did not go through, which says nothing about the Honeypot itself.
    pub fn hiccup(message: impl Into<String>) -> Self {
        Self::waiting(Self::API_ERROR, message)
    }

    pub fn is_hiccup(&self) -> bool {
        self.reason == Self::API_ERROR
    }

    /// Explains a failed call about `object`.
    pub fn from_api(object: impl std::fmt::Display, error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::hiccup(format!("{object}: {error}")) };
        let message = format!("{object}: {}", status.message);
        if status.is_invalid() && message.contains("port is already allocated") {
            Self::stalled("PortTaken", format!("{message}. Choose another nodePort, or leave it out."))
        } else if status.is_invalid() || status.is_forbidden() || status.code == 400 {
            Self::stalled("Refused", message)
        } else {
            Self::hiccup(message)
        }
    }
}

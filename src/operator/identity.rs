//! A Honeypot's identity, and the names that follow from it.

use kube::ResourceExt;

/// Which Honeypot is meant. All names follow from this, even when the spec cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Identity {
    pub fn of(honeypot: &impl ResourceExt) -> Self {
        Self {
            namespace: honeypot.namespace().unwrap_or_default(),
            name: honeypot.name_any(),
            uid: honeypot.uid().unwrap_or_default(),
        }
    }

    /// Depends on the UID, so that nobody can take the name first, and a successor need not wait for it.
    pub fn sandbox_namespace(&self) -> String {
        let stem: String = self.name.chars().take(40).collect();
        format!("skep-{stem}-{}", fingerprint(&self.uid))
    }

    /// Of the Deployment that tries a new listener out.
    pub fn trial(&self) -> String {
        format!("{}-trial", self.name)
    }

    /// Of the NetworkPolicy for the listener's egress.
    pub fn egress(&self) -> String {
        format!("{}-egress", self.name)
    }

    /// Of the fetcher's Deployment, Service and NetworkPolicy. A Service's name has at most 63 characters.
    pub fn fetcher(&self) -> String {
        match self.name.get(..42).filter(|_| self.name.len() > 55) {
            Some(stem) => format!("{stem}-{}-fetcher", fingerprint(&self.name)),
            None => format!("{}-fetcher", self.name),
        }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Twelve hex digits that stand for `text`.
pub fn fingerprint(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())).chars().take(12).collect()
}

//! Who may log in: the owner's rules, and the credentials that visitors have planted.

pub(crate) mod logins;
mod planted;

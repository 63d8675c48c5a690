//! How `maxSessionSize` is shared out, so that a session that reaches it can still be compared and closed.

/// The share of `maxSessionSize` that is kept for the final comparison, and the most that is.
const RESERVE_SHARE: u64 = 8;
const RESERVE_LIMIT: u64 = 32 * 1024 * 1024;
/// What a capture adds to the seal and the metadata.
pub(super) const CAPTURE_OVERHEAD: u64 = 160;

/// How much of the session's size a write may use. Each leaves room for those after it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Budget {
    Live,
    /// Content that only the final comparison brought.
    FinalContent,
    /// A line of the final comparison.
    Final,
    /// The few events that close what was opened. Never refused for their size.
    Closing,
}

impl Budget {
    pub(super) fn ceiling(self, max_session_size: u64) -> u64 {
        let reserve = (max_session_size / RESERVE_SHARE).min(RESERVE_LIMIT);
        match self {
            Self::Live => max_session_size - reserve,
            Self::FinalContent => max_session_size - reserve / 2,
            Self::Final => max_session_size - reserve / 8,
            Self::Closing => u64::MAX,
        }
    }
}

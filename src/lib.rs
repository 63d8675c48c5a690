//! Skep: SSH and MCP honeypots for Kubernetes. A module imports only from the groups above its own.

// Contracts.

// The evidence store.

// Lifecycle, limits and recording, the same for every protocol.

// Everything that faces a cluster, a visitor or an owner.

// Arguments and wiring.

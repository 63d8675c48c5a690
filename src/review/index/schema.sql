-- A volume, a copy of one, or its folder in a bucket.
CREATE TABLE IF NOT EXISTS stores (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    address TEXT NOT NULL,
    -- The fingerprint of the rules that its sessions were tagged by.
    rules INTEGER NOT NULL,
    -- The day, counted from 1970, on which it was last read.
    used INTEGER NOT NULL,
    UNIQUE (address, rules)
);

-- The Honeypots of which a store has held evidence. Most have one.
CREATE TABLE IF NOT EXISTS honeypots (
    store INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
    id INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (store, id)
) WITHOUT ROWID;

-- A day of sessions, or a journal file.
CREATE TABLE IF NOT EXISTS parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    store INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
    path TEXT NOT NULL,
    -- The store's, when all of it had been read.
    stamp INTEGER,
    -- Of a journal file: where the last line that was read starts, and its fingerprint.
    last_start INTEGER,
    last_line INTEGER,
    UNIQUE (store, path)
);

-- What every list and overview reads of every session. Times are in microseconds.
CREATE TABLE IF NOT EXISTS sessions (
    row INTEGER PRIMARY KEY,
    part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    id INTEGER NOT NULL,
    stamp INTEGER,
    -- Sealed and sound, so that it need not be read again.
    settled INTEGER NOT NULL,
    sealed INTEGER NOT NULL,
    honeypot INTEGER NOT NULL,
    first INTEGER NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER,
    script INTEGER NOT NULL,
    captures INTEGER NOT NULL,
    bait_reads INTEGER NOT NULL,
    source TEXT NOT NULL,
    protocol TEXT NOT NULL,
    user TEXT NOT NULL,
    password TEXT,
    -- Nine bytes for each thing in it that is counted: its kind and its id.
    terms BLOB NOT NULL,
    -- The interest of what it did, and its tags and their techniques, with spaces between them.
    points INTEGER NOT NULL,
    tags TEXT NOT NULL,
    UNIQUE (part, id)
);
CREATE INDEX IF NOT EXISTS unsettled ON sessions (part, settled) WHERE settled = 0;

-- What a search reads. A byte that UTF-8 never has stands before each text.
CREATE TABLE IF NOT EXISTS texts (
    row INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    partial INTEGER NOT NULL,
    commands BLOB NOT NULL,
    hashes BLOB NOT NULL,
    others BLOB NOT NULL
);

-- What is read only of the sessions that are shown, in postcard.
CREATE TABLE IF NOT EXISTS summaries (
    row INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    summary BLOB NOT NULL,
    terms BLOB NOT NULL
);

-- A journal's connections, clients and logins.
CREATE TABLE IF NOT EXISTS lines (
    part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    start INTEGER NOT NULL,
    time INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    term INTEGER NOT NULL,
    honeypot INTEGER NOT NULL,
    -- The same for the same event in another store.
    event INTEGER NOT NULL,
    -- A login was accepted, or a connection came through a proxy.
    flag INTEGER NOT NULL,
    -- As an IPv6 address.
    source BLOB NOT NULL,
    protocol TEXT NOT NULL,
    session INTEGER NOT NULL,
    PRIMARY KEY (part, start)
) WITHOUT ROWID;

-- Their names. Each journal file has its own, so that they go with it.
CREATE TABLE IF NOT EXISTS terms (
    part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    id INTEGER NOT NULL,
    name TEXT NOT NULL,
    detail TEXT NOT NULL,
    is_key INTEGER NOT NULL,
    PRIMARY KEY (part, id)
) WITHOUT ROWID;

-- The addresses that vouched for a source in a journal file.
CREATE TABLE IF NOT EXISTS proxies (
    part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
    address TEXT NOT NULL,
    PRIMARY KEY (part, address)
) WITHOUT ROWID;

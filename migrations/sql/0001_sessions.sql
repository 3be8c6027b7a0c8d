-- Times are milliseconds since the Unix epoch, and are for display and retention: order comes from ids and sequences.
-- Documents are the JSON of warmlap-core's types. Those that hold a secret are sealed, and start with `sealed:`.

CREATE TABLE tokens (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    secret_hash TEXT NOT NULL UNIQUE,
    created_at  INTEGER NOT NULL,
    revoked_at  INTEGER
) STRICT;

CREATE INDEX revoked_tokens ON tokens (revoked_at) WHERE revoked_at IS NOT NULL;

-- The rows that lists read and clocks write. Large documents have tables of their own.
CREATE TABLE sessions (
    id               TEXT PRIMARY KEY,
    submitted_by     TEXT NOT NULL REFERENCES tokens (id),
    idempotency_key  TEXT,
    spec_digest      TEXT NOT NULL,
    supersede_key    TEXT,
    has_secrets      INTEGER NOT NULL,
    revision         INTEGER NOT NULL DEFAULT 0,
    created_at       INTEGER NOT NULL,
    started_at       INTEGER,
    finished_at      INTEGER,
    last_progress_at INTEGER NOT NULL,
    queued_seconds   REAL NOT NULL DEFAULT 0,
    run_seconds      REAL NOT NULL DEFAULT 0,
    waiting_seconds  REAL NOT NULL DEFAULT 0,
    is_paused        INTEGER NOT NULL DEFAULT 0,
    cancellation     TEXT,
    reopenings       TEXT NOT NULL DEFAULT '[]',
    consultations    TEXT NOT NULL DEFAULT '[]',
    -- Set when the planner stops the session. It finishes once the last engine is down.
    stop             TEXT,
    name             TEXT NOT NULL,
    verdict          TEXT,
    summary          TEXT NOT NULL,
    status           TEXT NOT NULL AS (CASE
                         WHEN finished_at IS NOT NULL THEN 'finished'
                         WHEN is_paused THEN 'paused'
                         WHEN started_at IS NULL THEN 'queued'
                         ELSE 'running' END),
    UNIQUE (submitted_by, idempotency_key),
    CHECK (finished_at IS NULL OR stop IS NOT NULL)
) STRICT;

CREATE INDEX sessions_by_status ON sessions (status, id);
CREATE INDEX sessions_by_verdict ON sessions (verdict, id);
CREATE INDEX session_names ON sessions (id, name);

-- Finds a rare part of a name or an id without a look at every session.
CREATE VIRTUAL TABLE session_search USING fts5 (id UNINDEXED, words, tokenize = trigram);

CREATE TRIGGER index_session AFTER INSERT ON sessions BEGIN
    INSERT INTO session_search VALUES (new.id, new.name || ' ' || new.id);
END;

CREATE TRIGGER forget_session AFTER DELETE ON sessions BEGIN
    DELETE FROM session_search WHERE words MATCH '"' || old.id || '"' AND id = old.id;
END;

CREATE TABLE specs (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    spec       TEXT NOT NULL
) STRICT;

-- One for each time that the session finished.
CREATE TABLE reports (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    revision   INTEGER NOT NULL,
    report     TEXT NOT NULL,
    PRIMARY KEY (session_id, revision)
) STRICT;

CREATE TABLE labels (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    -- KEY=VALUE
    label      TEXT NOT NULL,
    PRIMARY KEY (session_id, label)
) STRICT, WITHOUT ROWID;

CREATE INDEX sessions_by_label ON labels (label, session_id);

CREATE TABLE session_blobs (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    digest     TEXT NOT NULL,
    PRIMARY KEY (session_id, digest)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    revision   INTEGER NOT NULL,
    at         INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (session_id, revision)
) STRICT, WITHOUT ROWID;

CREATE TABLE attempts (
    id            TEXT PRIMARY KEY,
    session_id    TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    sequence      INTEGER NOT NULL,
    state         TEXT NOT NULL CHECK (state IN ('queued', 'running', 'reported', 'lost', 'withdrawn')),
    agent         TEXT,
    start_seconds REAL NOT NULL DEFAULT 0,
    -- What a lost attempt is charged.
    jobs_started  INTEGER NOT NULL DEFAULT 0,
    run_seconds   REAL NOT NULL DEFAULT 0,
    node          TEXT,
    block         TEXT NOT NULL,
    results       TEXT,
    UNIQUE (session_id, sequence),
    CHECK ((results IS NOT NULL) = (state = 'reported'))
) STRICT;

CREATE TABLE recipes (
    -- In the order of arrival, since an imported id or date can say anything.
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    engine     TEXT NOT NULL,
    key        TEXT NOT NULL,
    -- A profile and a search of the same thing teach different lessons, so neither hides the other.
    is_profile INTEGER NOT NULL,
    has_win    INTEGER NOT NULL,
    -- For searching.
    words      TEXT NOT NULL,
    recipe     TEXT NOT NULL
) STRICT;

CREATE INDEX recipes_by_key ON recipes (engine, key, is_profile, has_win);

-- Webhooks that are owed.
CREATE TABLE deliveries (
    webhook    TEXT NOT NULL,
    id         TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    payload    TEXT NOT NULL,
    tries      INTEGER NOT NULL DEFAULT 0,
    due_at     INTEGER NOT NULL,
    PRIMARY KEY (webhook, id)
) STRICT;

CREATE TABLE drained_nodes (
    name TEXT PRIMARY KEY
) STRICT;

-- It outlives the sessions that it speaks of.
CREATE TABLE audit (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    at     INTEGER NOT NULL,
    token  TEXT REFERENCES tokens (id),
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;

CREATE INDEX audit_by_target ON audit (target, id);

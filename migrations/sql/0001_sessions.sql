-- Times are milliseconds since the Unix epoch, and are for display only: order comes from ids and sequences.
-- Documents are the JSON of warmlap-core's types.

CREATE TABLE tokens (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    secret_hash TEXT NOT NULL UNIQUE,
    created_at  INTEGER NOT NULL,
    revoked_at  INTEGER
) STRICT;

CREATE TABLE sessions (
    id               TEXT PRIMARY KEY,
    spec             TEXT NOT NULL,
    submitted_by     TEXT NOT NULL REFERENCES tokens (id),
    idempotency_key  TEXT,
    created_at       INTEGER NOT NULL,
    last_progress_at INTEGER NOT NULL,
    queued_seconds   REAL NOT NULL DEFAULT 0,
    run_seconds      REAL NOT NULL DEFAULT 0,
    cancelled_by     TEXT REFERENCES tokens (id),
    revision         INTEGER NOT NULL DEFAULT 0,
    -- Set when the planner stops the session. The report follows once the last engine is down.
    stop             TEXT,
    report           TEXT,
    UNIQUE (submitted_by, idempotency_key),
    CHECK (report IS NULL OR stop IS NOT NULL)
) STRICT;

CREATE INDEX unfinished_sessions ON sessions (id) WHERE report IS NULL;

CREATE TABLE attempts (
    id              TEXT PRIMARY KEY,
    session_id      TEXT NOT NULL REFERENCES sessions (id),
    sequence        INTEGER NOT NULL,
    block           TEXT NOT NULL,
    state           TEXT NOT NULL CHECK (state IN ('queued', 'running', 'reported', 'lost', 'withdrawn')),
    waiting_seconds REAL NOT NULL DEFAULT 0,
    agent           TEXT,
    node            TEXT,
    -- What a lost attempt is charged.
    jobs_started    INTEGER NOT NULL DEFAULT 0,
    run_seconds     REAL NOT NULL DEFAULT 0,
    results         TEXT,
    UNIQUE (session_id, sequence),
    CHECK ((results IS NOT NULL) = (state = 'reported'))
) STRICT;

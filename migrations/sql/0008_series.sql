-- The builds that `watch` has judged. They outlive their sessions.
CREATE TABLE series_builds (
    -- In the order in which they were judged.
    number     INTEGER PRIMARY KEY,
    series     TEXT NOT NULL,
    session_id TEXT NOT NULL UNIQUE,
    build      TEXT NOT NULL
) STRICT;

CREATE INDEX builds_by_series ON series_builds (series, number);

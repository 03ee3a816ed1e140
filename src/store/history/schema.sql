-- History has no migrations: a release that needs other tables gives them new names. Empty text is "none".
CREATE TABLE IF NOT EXISTS history (
    -- When the line was stored, in microseconds since 1970, raised where needed to be unique.
    id INTEGER PRIMARY KEY,
    -- The line's own time, in milliseconds.
    at BIGINT NOT NULL,
    -- About what the row takes on disk, with its entries in the indexes.
    bytes BIGINT NOT NULL,
    port BIGINT NOT NULL,
    team TEXT NOT NULL,
    request_id TEXT NOT NULL,
    event TEXT NOT NULL,
    reason TEXT NOT NULL,
    space TEXT NOT NULL,
    host TEXT NOT NULL,
    service TEXT NOT NULL,
    environment TEXT NOT NULL,
    decision TEXT NOT NULL,
    line TEXT NOT NULL
);

CREATE INDEX IF NOT EXISTS history_by_team ON history (team, id);
CREATE INDEX IF NOT EXISTS history_by_request_id ON history (team, request_id, id) WHERE request_id <> '';
CREATE INDEX IF NOT EXISTS history_by_event ON history (team, event, id) WHERE event <> '';
CREATE INDEX IF NOT EXISTS history_by_reason ON history (team, reason, id) WHERE reason <> '';
CREATE INDEX IF NOT EXISTS history_by_space ON history (team, space, id) WHERE space <> '';
CREATE INDEX IF NOT EXISTS history_by_host ON history (team, host, id) WHERE host <> '';
CREATE INDEX IF NOT EXISTS history_by_service ON history (team, service, id) WHERE service <> '';
CREATE INDEX IF NOT EXISTS history_by_environment ON history (team, environment, id) WHERE environment <> '';
CREATE INDEX IF NOT EXISTS history_by_decision ON history (team, decision, id) WHERE decision <> '';

-- One row. Its lock makes gateways write in turn, so IDs are in the order of their commits.
CREATE TABLE IF NOT EXISTS history_total (
    only_row BIGINT PRIMARY KEY,
    last_id BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);
INSERT INTO history_total VALUES (0, 0, 0) ON CONFLICT DO NOTHING;

-- How many lines were counted and not kept.
CREATE TABLE IF NOT EXISTS history_gaps (
    team TEXT NOT NULL,
    -- Minutes since 1970.
    minute BIGINT NOT NULL,
    lines BIGINT NOT NULL,
    PRIMARY KEY (team, minute)
);

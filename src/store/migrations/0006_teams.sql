-- What the API has stored about a team: its members, keys and options.
CREATE TABLE teams (
    name TEXT PRIMARY KEY,
    -- Random, and new with each write, so that gateways can tell which teams to read again.
    revision TEXT NOT NULL,
    -- JSON, encrypted under the master key.
    record TEXT NOT NULL
);

-- Times are milliseconds since 1970. In each of these columns, 0 or empty text is "none".
ALTER TABLE spaces ADD COLUMN member TEXT NOT NULL DEFAULT '';
ALTER TABLE spaces ADD COLUMN paused_by TEXT NOT NULL DEFAULT '';
ALTER TABLE spaces ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spaces ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX spaces_by_member ON spaces (team, member) WHERE member <> '';
CREATE INDEX spaces_by_expiry ON spaces (expires_at) WHERE expires_at > 0;

-- These two are written without the writer's lock, so they refer to no other table.
CREATE TABLE space_use (
    space TEXT PRIMARY KEY,
    last_used_at BIGINT NOT NULL
);

CREATE TABLE key_use (
    team TEXT NOT NULL,
    id TEXT NOT NULL,
    -- The row says nothing about a later key with the same ID.
    fingerprint TEXT NOT NULL,
    last_used_at BIGINT NOT NULL,
    rejected_since BIGINT NOT NULL,
    PRIMARY KEY (team, id)
);

-- Times are milliseconds since 1970, and 0 or empty text is "none". Requests add rows without the writer's lock, so
-- this refers to no other table.
CREATE TABLE approvals (
    -- It begins with asked_at in hex, so IDs sort by age.
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    space TEXT NOT NULL,
    -- The fingerprint of the space's credentials, which a later space of the same name does not have.
    holder TEXT NOT NULL,
    -- The hash of the request.
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    asked_at BIGINT NOT NULL,
    decided_by TEXT NOT NULL,
    -- The end of a standing approval.
    until BIGINT NOT NULL,
    -- Until when it can be decided or used. 0 once it is closed.
    closes_at BIGINT NOT NULL,
    -- JSON of what the approver sees, encrypted under the master key.
    details TEXT NOT NULL
);
CREATE INDEX approvals_by_state ON approvals (team, state, id);
CREATE INDEX approvals_by_space ON approvals (space, id);
CREATE INDEX approvals_open ON approvals (closes_at) WHERE closes_at > 0;
CREATE INDEX approvals_standing ON approvals (until) WHERE until > 0;

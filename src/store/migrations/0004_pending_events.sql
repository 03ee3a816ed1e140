-- The audit line of each change, from its commit until the line is safely in the log.
CREATE TABLE pending_events (
    id TEXT PRIMARY KEY,
    -- Tells apart the gateways that share a store.
    gateway TEXT NOT NULL,
    -- Microseconds since 1970, which also give the order.
    stored_at BIGINT NOT NULL,
    line TEXT NOT NULL
);

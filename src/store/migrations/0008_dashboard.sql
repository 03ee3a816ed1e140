-- Sign-ins to the dashboard, and the links that become one. Nothing here is enough to sign in.
CREATE TABLE sessions (
    -- The hash of the cookie, or of the link's code.
    id TEXT PRIMARY KEY,
    is_link BIGINT NOT NULL,
    -- The hash of the token that it stands for.
    token_hash TEXT NOT NULL,
    -- Each gateway has an operator's token of its own, so this names the gateway. It is empty for a member.
    operator_of TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_token ON sessions (token_hash, is_link, expires_at);

CREATE INDEX spaces_with_keys ON spaces (team, name) WHERE space_key NOT IN ('', 'revoked');
CREATE INDEX setups_failed ON setups (heard_at) WHERE state IN ('failed', 'interrupted');

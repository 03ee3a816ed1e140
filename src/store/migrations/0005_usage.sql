-- What a space's budget is counted on. A fork has its parent's. Empty stands for the space's team and name.
ALTER TABLE spaces ADD COLUMN account TEXT NOT NULL DEFAULT '';

-- AI calls, added up for reports at three levels. A column that a level sums over is empty.
--   detail: by day, space, environment and model
--   team:   by day, environment and model
--   span:   by space, for a month as in 2030-01, and for each of its weeks as in 2030-01/08
CREATE TABLE usage (
    team TEXT NOT NULL,
    level TEXT NOT NULL,
    period TEXT NOT NULL,
    space TEXT NOT NULL,
    environment TEXT NOT NULL,
    model TEXT NOT NULL,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    -- Billionths of a US dollar.
    cost BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    PRIMARY KEY (team, level, period, space, environment, model)
);

-- The same calls, added up for budgets. `period` is a day, a month or `total`.
CREATE TABLE spending (
    account TEXT NOT NULL,
    period TEXT NOT NULL,
    -- The value of `usage_clock` at the row's last change, by which gateways find what is new.
    tick BIGINT NOT NULL,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    PRIMARY KEY (account, period)
);
CREATE INDEX spending_by_tick ON spending (tick);

-- At most one row. Its lock makes gateways save their usage in turn.
CREATE TABLE usage_clock (
    id BIGINT PRIMARY KEY,
    tick BIGINT NOT NULL
);

-- The last batch that each process saved, so that one whose commit went unanswered is not saved twice.
CREATE TABLE usage_writers (
    writer TEXT PRIMARY KEY,
    batch BIGINT NOT NULL,
    day TEXT NOT NULL
);

-- The warnings that have been given, so that each is given once.
CREATE TABLE budget_marks (
    account TEXT NOT NULL,
    period TEXT NOT NULL,
    budget TEXT NOT NULL,
    percent BIGINT NOT NULL,
    PRIMARY KEY (account, period, budget, percent)
);

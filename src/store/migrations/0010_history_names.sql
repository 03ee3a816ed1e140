-- The name under which history and usage keep an environment. A rename leaves it as it is.
-- It is empty, and stands for `name`, in a row that a gateway of an older format adds.
ALTER TABLE environments ADD COLUMN filed_as TEXT NOT NULL DEFAULT '';
UPDATE environments SET filed_as = name;
CREATE INDEX environments_by_filing ON environments (team, filed_as);

-- The seed from before the last rotation. It opens nothing, and only tells the space's stale clients from strangers.
ALTER TABLE spaces ADD COLUMN previous_seed TEXT NOT NULL DEFAULT '';

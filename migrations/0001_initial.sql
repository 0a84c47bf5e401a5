-- One schema for SQLite and PostgreSQL. Columns exist for what is searched or must be unique; the
-- rest of a row is JSON in `record`. Times are milliseconds since 1970. The store rewrites BYTEA,
-- BIGINT PRIMARY KEY and /* clustered */ for SQLite.

CREATE TABLE teams (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

CREATE TABLE users (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name)
);
CREATE INDEX users_by_name ON users (name);

-- A token is valid only while its row exists. The operator's has an empty team.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    login_of TEXT,
    expires_at BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX tokens_of_team ON tokens (team, login_of);

-- Which keys are in use. The keys themselves are in keys.json.
CREATE TABLE key_states (
    id TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- `id` is a digest of the code. One to found a team has an empty team.
CREATE TABLE invitations (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    record TEXT NOT NULL
);

-- The identity provider's groups that have a role in a team.
CREATE TABLE group_roles (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name)
);

CREATE TABLE pools (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name)
);

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- What each team has used, by day in UTC. `pool` is as the team names it, or empty.
CREATE TABLE team_usage (
    team TEXT NOT NULL,
    day TEXT NOT NULL,
    pool TEXT NOT NULL,
    slot_millis BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    jobs BIGINT NOT NULL,
    PRIMARY KEY (team, day, pool)
) /* clustered */;

-- Variables, secrets, connections, limits, quotas, and the pools that projects may use.
CREATE TABLE settings (
    team TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, kind, name)
);

CREATE TABLE plugins (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name, version)
);

CREATE TABLE plugin_shares (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    other TEXT NOT NULL,
    PRIMARY KEY (team, name, other)
);

-- Each project and its deployed version, or 0. A removed one keeps its row, for its id. Versions
-- and their flows outlive it too, for old runs.
CREATE TABLE projects (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    id BIGINT NOT NULL UNIQUE,
    removed BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name)
);

CREATE TABLE project_versions (
    team TEXT NOT NULL,
    project TEXT NOT NULL,
    version BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, project, version)
);

CREATE TABLE flows (
    team TEXT NOT NULL,
    project TEXT NOT NULL,
    version BIGINT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, project, version, name)
);

-- A removed schedule keeps its row, so that its id is never used again.
CREATE TABLE schedules (
    id BIGINT PRIMARY KEY,
    team TEXT NOT NULL,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    removed BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX schedules_of_team ON schedules (team, id) WHERE removed = 0;

CREATE TABLE missed_ticks (
    schedule_id BIGINT NOT NULL,
    first_tick BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (schedule_id, first_tick)
) /* clustered */;

CREATE TABLE runs (
    id BIGINT PRIMARY KEY,
    team TEXT NOT NULL,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    state TEXT NOT NULL,
    logical_date BIGINT NOT NULL,
    schedule_id BIGINT,
    tick BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX runs_of_team ON runs (team, id, logical_date);
CREATE INDEX runs_of_project ON runs (team, project, id);
CREATE INDEX runs_of_flow ON runs (team, flow, project, id);
CREATE INDEX runs_by_date ON runs (team, project, flow, logical_date, id);
CREATE INDEX runs_in_state ON runs (state, team, id);
CREATE INDEX ended_runs_of_flow ON runs (team, flow, project, state, id)
    WHERE state = 'succeeded' OR state = 'failed' OR state = 'cancelled';
CREATE INDEX setbacks_of_project ON runs (team, project, state, id)
    WHERE state = 'failed' OR state = 'cancelled';
CREATE UNIQUE INDEX one_run_a_tick ON runs (schedule_id, tick) WHERE schedule_id IS NOT NULL;

-- Apart from `runs`, because it changes with every job and must not drag the indexes along.
CREATE TABLE run_progress (
    run_id BIGINT PRIMARY KEY,
    record TEXT NOT NULL
);

-- A job that has never left `pending` has no row. `item` is the name of an item of a `for_each`.
CREATE TABLE jobs (
    run_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    item TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
) /* clustered */;
CREATE INDEX items_by_name ON jobs (run_id, item) WHERE item IS NOT NULL;

-- Written once, when the attempt ends.
CREATE TABLE attempts (
    run_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    number BIGINT NOT NULL,
    record TEXT NOT NULL,
    log_tail BYTEA NOT NULL,
    PRIMARY KEY (run_id, position, number)
) /* clustered */;

-- Logs that an agent is still to send, as storage was away when it reported their results.
CREATE TABLE owed_logs (
    assignment TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    log_bytes BIGINT NOT NULL
);

CREATE TABLE idempotency_keys (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    PRIMARY KEY (team, name)
) /* clustered */;

-- What concerns no team has an empty one. `actor` is a hash, so that a name of any length fits an index.
CREATE TABLE audit (
    team TEXT NOT NULL,
    id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    actor BIGINT NOT NULL,
    refused BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, id)
) /* clustered */;
CREATE INDEX audit_of_actor ON audit (team, actor, id);
-- Entries of runs are most of the trail, and each index of them slows every start.
CREATE INDEX audit_of_kind ON audit (team, kind, id) WHERE kind <> 'run';
CREATE INDEX audit_of_refusals ON audit (team, id) WHERE refused = 1;

-- A deleted version keeps its row, so that its number is never used again.
CREATE TABLE artifacts (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name, version)
);

-- The dates of another flow that a job waited for, or with position -1 that started the run. `part`
-- names the job and parameters that counted. `redone` is set when that work has been done again.
CREATE TABLE run_inputs (
    run_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    team TEXT NOT NULL,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    part TEXT NOT NULL,
    from_date BIGINT NOT NULL,
    until_date BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    redone TEXT
);
CREATE INDEX inputs_of_run ON run_inputs (run_id, position);
CREATE INDEX inputs_by_date ON run_inputs (team, project, flow, until_date);
CREATE INDEX stale_runs ON run_inputs (run_id) WHERE redone IS NOT NULL;

CREATE TABLE backfills (
    id BIGINT PRIMARY KEY,
    ended BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX live_backfills ON backfills (id) WHERE ended = 0;

-- The team that started a backfill, with the key of its request, and each that was asked to join.
CREATE TABLE backfill_teams (
    team TEXT NOT NULL,
    backfill_id BIGINT NOT NULL,
    idempotency_key TEXT,
    fingerprint TEXT,
    PRIMARY KEY (team, backfill_id)
) /* clustered */;
CREATE UNIQUE INDEX backfills_by_key ON backfill_teams (team, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- `flow` is a position among the backfill's, and `day` the logical date in that flow's zone.
CREATE TABLE backfill_cells (
    backfill_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    flow BIGINT NOT NULL,
    day TEXT NOT NULL,
    state TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (backfill_id, position)
) /* clustered */;
CREATE INDEX cells_by_day ON backfill_cells (backfill_id, day, flow, position);
CREATE INDEX failed_cells ON backfill_cells (backfill_id, state, position) WHERE state = 'failed';

-- The outbox. `cause` is a digest of what an alert is about, so that a target hears of it once.
CREATE TABLE alerts (
    id BIGINT PRIMARY KEY,
    team TEXT NOT NULL,
    target TEXT NOT NULL,
    cause TEXT NOT NULL,
    is_mail BIGINT NOT NULL,
    state TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE UNIQUE INDEX one_alert_a_cause ON alerts (team, target, cause);
CREATE INDEX alerts_of_team ON alerts (team, id);
CREATE INDEX alerts_to_send ON alerts (team, target, due_at, id) WHERE state = 'pending';

-- One row: which server leads. Every write transaction checks `epoch` and `secret`. `renewed_at` is
-- by the database's clock, and 0 once the lease has been given back.
CREATE TABLE lease (
    epoch BIGINT PRIMARY KEY,
    secret TEXT NOT NULL,
    holder TEXT NOT NULL,
    url TEXT NOT NULL,
    renewed_at BIGINT NOT NULL,
    installation TEXT NOT NULL
);
INSERT INTO lease VALUES (0, '', '', '', 0, '');

-- How long history is kept. The installation's periods have an empty team.
CREATE TABLE retention (
    team TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- What waits and backfills still need to know of a run that retention has removed.
CREATE TABLE removed_runs (
    team TEXT NOT NULL,
    id BIGINT NOT NULL,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    logical_date BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, id)
) /* clustered */;
CREATE INDEX removed_runs_by_date ON removed_runs (team, project, flow, logical_date, id);

-- The logs or the artifacts of a run that stays, as they were at this revision of it.
CREATE TABLE removed_parts (
    run_id BIGINT NOT NULL,
    part TEXT NOT NULL,
    revision BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, part)
) /* clustered */;

-- Objects and rows that nothing refers to any more, until they have been deleted.
CREATE TABLE litter (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (team, name)
) /* clustered */;

-- One row. No id up to this one is given to a new run, even if `runs` no longer has it.
CREATE TABLE run_floor (
    id BIGINT NOT NULL
);
INSERT INTO run_floor VALUES (0);

-- Backups being made. Litter stays until `held_until`, by the database's clock.
CREATE TABLE backups (
    id TEXT PRIMARY KEY,
    held_until BIGINT NOT NULL
);

-- The first scheduler after a restore acts on it, and sets `settled`.
CREATE TABLE restores (
    id TEXT PRIMARY KEY,
    settled BIGINT NOT NULL,
    record TEXT NOT NULL
);

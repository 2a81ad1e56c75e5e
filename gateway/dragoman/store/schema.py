"""The tables. Each released version is a migration that never changes; a new one goes at the end."""

from dragoman.errors import ConfigError
from dragoman.store.database import Database, Program, Statement

# Times are microseconds. `state` is an ir.State: below 3 is running, below 5 is open.
MIGRATIONS = (
    """
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        agent TEXT NOT NULL,
        context_id TEXT NOT NULL,
        front TEXT NOT NULL,
        caller TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        state INTEGER NOT NULL,
        updated_at BIGINT NOT NULL,
        event_count INTEGER NOT NULL,
        holder TEXT,                     -- the replica that follows it
        awaits_caller INTEGER NOT NULL,  -- only its caller's credentials can follow it
        route {blob} NOT NULL,
        cancel_requested INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX tasks_by_thread ON tasks (context_id, agent, created_at);
    CREATE INDEX tasks_by_owner ON tasks (owner, agent, state, updated_at);
    CREATE INDEX tasks_by_time ON tasks (updated_at);
    CREATE INDEX open_tasks ON tasks (state, updated_at) WHERE state < 5;
    CREATE INDEX tasks_to_cancel ON tasks (state) WHERE state < 5 AND cancel_requested = 1;

    -- A page is a MessagePack array of ir.Events. A task is the fold of its log.
    CREATE TABLE log (
        task_id TEXT NOT NULL,
        first INTEGER NOT NULL,
        page {blob} NOT NULL,
        page_id TEXT,  -- a long page is empty here, and in `pieces`
        PRIMARY KEY (task_id, first)
    );

    CREATE TABLE pieces (
        page_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        piece {blob} NOT NULL,
        PRIMARY KEY (page_id, number)
    );

    -- Long pages that are still being written.
    CREATE TABLE drafts (
        id TEXT PRIMARY KEY,
        replica TEXT NOT NULL
    );

    -- Spares a listing its count. Replicas add to different shards, so they do not wait for one another.
    -- The rows without an agent count the bytes of the log.
    CREATE TABLE task_counts (
        owner TEXT NOT NULL,
        agent TEXT NOT NULL,
        state INTEGER NOT NULL,
        shard INTEGER NOT NULL,
        tasks BIGINT NOT NULL,
        PRIMARY KEY (owner, agent, state, shard)
    );

    -- Idempotency keys, threads that take one task at a time, and the fingerprint of the secret.
    CREATE TABLE claims (
        name TEXT PRIMARY KEY,
        task_id TEXT NOT NULL,
        position INTEGER NOT NULL,
        fingerprint TEXT NOT NULL,
        expires_at BIGINT NOT NULL
    );
    CREATE INDEX claims_by_expiry ON claims (expires_at);

    CREATE TABLE replicas (
        id TEXT PRIMARY KEY,
        expires_at BIGINT NOT NULL,
        commits BIGINT NOT NULL
    );

    CREATE TABLE webhooks (
        task_id TEXT NOT NULL,
        id TEXT NOT NULL,
        config {blob} NOT NULL,
        delivered INTEGER NOT NULL,
        due_at BIGINT NOT NULL DEFAULT 0,
        attempts INTEGER NOT NULL DEFAULT 0,
        finished INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (task_id, id)
    );
    CREATE INDEX open_webhooks ON webhooks (due_at) WHERE finished = 0;

    CREATE TABLE usage (
        name TEXT NOT NULL,
        day INTEGER NOT NULL,
        used BIGINT NOT NULL,
        PRIMARY KEY (name, day)
    );

    CREATE TABLE recent_calls (
        second BIGINT NOT NULL,
        bucket INTEGER NOT NULL,  -- of latency
        calls BIGINT NOT NULL,
        errors BIGINT NOT NULL,
        PRIMARY KEY (second, bucket)
    );

    CREATE TABLE traffic (
        caller TEXT NOT NULL,
        front TEXT NOT NULL,
        agent TEXT NOT NULL,
        calls BIGINT NOT NULL,
        errors BIGINT NOT NULL,
        last_at BIGINT NOT NULL,
        PRIMARY KEY (caller, front, agent)
    )
    """,
)


def refuse_if_newer(version: int) -> None:
    if version > len(MIGRATIONS):
        raise ConfigError(
            f"The store has format version {version}, and this Dragoman reads up to {len(MIGRATIONS)}. "
            "Upgrade Dragoman, or choose another store with --store."
        )


def migrate(database: Database) -> Program:
    yield database.schema_lock
    yield Statement("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
    rows = yield Statement("SELECT version FROM schema_version")
    version = rows[0][0] if rows else 0
    refuse_if_newer(version)
    for number, migration in enumerate(MIGRATIONS[version:], version + 1):
        for sql in migration.format(blob=database.blob_type).split(";"):
            yield Statement(sql)
        yield Statement("DELETE FROM schema_version")
        yield Statement("INSERT INTO schema_version VALUES (?)", (number,))

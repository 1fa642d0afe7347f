-- Version 1 of the tables and routines; docs/postgres.md describes them.
--
-- Every write is one CALL of a procedure that commits before it returns. The
-- server therefore never waits for a client while it holds a lock.
--
-- The routines rely on the settings that the driver gives its connections,
-- among them READ COMMITTED and a search path with only this schema.

-- Whoever changes nodes or removes a session first locks this table, which puts
-- all transactions in one order. The lock does not hold up readers.
CREATE TABLE regent_format (version integer NOT NULL);
INSERT INTO regent_format VALUES (1);

-- An index entry cannot hold the longest path, so the key is made of hashes.
-- The free space lets a set stay on its page and leave the indexes alone.
CREATE TABLE regent_nodes (
    version  bigint NOT NULL DEFAULT 0,
    created  bigint NOT NULL,
    counter  bigint NOT NULL DEFAULT 0,
    owner    bigint,
    key      bytea PRIMARY KEY,
    path     bytea NOT NULL,
    data     bytea NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_cost_delay = 0);
-- Compressing a large value would happen under the writer lock.
ALTER TABLE regent_nodes ALTER data SET STORAGE EXTERNAL;
CREATE INDEX regent_nodes_owner ON regent_nodes (owner) WHERE owner IS NOT NULL;

-- No column that a heartbeat changes is indexed, so the server reuses the space
-- of old rows as it goes, without a vacuum.
CREATE TABLE regent_sessions (
    id         bigint PRIMARY KEY,
    timeout    interval NOT NULL,
    renewed    timestamptz NOT NULL,
    generation bigint NOT NULL DEFAULT 0,
    listener   integer NOT NULL
) WITH (fillfactor = 50);

-- One row, which names the present run of the primary. A crash or a promotion
-- empties an unlogged table, and a clean restart changes the start time.
CREATE UNLOGGED TABLE regent_run (started timestamptz NOT NULL, token uuid NOT NULL);

CREATE SEQUENCE regent_stamps;
CREATE SEQUENCE regent_barrier;

CREATE FUNCTION regent_hash(path bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(sha256(path), 1, 16);

INSERT INTO regent_nodes (key, path, data, created) VALUES (regent_hash('') || regent_hash('/'), '/', '', 0);

CREATE FUNCTION regent_channel() RETURNS text LANGUAGE sql STABLE
RETURN 'regent_' || 'regent_nodes'::regclass::oid;

-- Settings can be reloaded at any time, so each write looks at them.
CREATE FUNCTION regent_require_durability() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('fsync') = 'off' THEN
        RAISE 'fsync is off, so a crash can lose acknowledged writes: turn it on' USING ERRCODE = 'RG001';
    ELSIF current_setting('synchronous_commit') = 'off'
        OR current_setting('synchronous_commit') = 'local' AND current_setting('synchronous_standby_names') <> '' THEN
        RAISE 'synchronous_commit is %, so acknowledged writes can be lost: add synchronous_commit=on to the URL, or set it for the role',
            current_setting('synchronous_commit') USING ERRCODE = 'RG001';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE 'default_transaction_read_only is on' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
END $$;

-- Makes a transaction that writes nothing wait for the synchronous standbys all
-- the same. A primary that has been replaced then cannot answer from its old
-- state. Setting a sequence is logged, takes no lock and leaves no dead row.
CREATE FUNCTION regent_await_standbys() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_standby_names') <> '' THEN
        PERFORM setval('regent_barrier', 1);
    END IF;
END $$;

-- Notifies the watches of nodes that were created or deleted.
CREATE FUNCTION regent_announce(keys bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(regent_channel(), string_agg(entry, ''))
    FROM (
        SELECT entry, row_number() OVER () / 600 AS payload
        FROM (
            SELECT 'b' || encode(substr(key, 17, 6), 'hex') FROM unnest(keys) key
            UNION
            SELECT 'c' || encode(substr(key, 1, 6), 'hex') FROM unnest(keys) key
        ) entries (entry)
    ) numbered
    GROUP BY payload;
END $$;

-- Succeeds only on a primary whose commits are acknowledged. The token is null
-- if this run has not been begun.
CREATE PROCEDURE regent_attach(OUT run uuid, OUT channel text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    PERFORM regent_await_standbys();
    COMMIT;
    SELECT token INTO run FROM regent_run WHERE started = pg_postmaster_start_time();
    channel := regent_channel();
END $$;

-- Gives every session a full timeout, once after each restart or promotion.
CREATE PROCEDURE regent_begin_run(OUT run uuid) LANGUAGE plpgsql AS $$
BEGIN
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    SELECT token INTO run FROM regent_run WHERE started = pg_postmaster_start_time();
    IF NOT FOUND THEN
        DELETE FROM regent_run;
        INSERT INTO regent_run VALUES (pg_postmaster_start_time(), gen_random_uuid()) RETURNING token INTO run;
        UPDATE regent_sessions SET renewed = clock_timestamp();
    END IF;
    COMMIT;
END $$;

-- When a client may reap a session. The client has followed the server's clock
-- since "watched". If that began with a step of the clock or a silence of the
-- server, "disturbed" is true, and every session counts from then. Otherwise
-- only those do whose holders are still connected: they may be alive, and look
-- old because the clock stepped just before the client came.
CREATE FUNCTION regent_deadline(s regent_sessions, watched timestamptz, disturbed boolean) RETURNS timestamptz LANGUAGE sql
RETURN s.timeout + CASE
    WHEN s.renewed >= watched THEN s.renewed
    WHEN disturbed OR EXISTS (SELECT FROM pg_stat_get_activity(s.listener)) THEN watched
    ELSE s.renewed
END;

-- Reads the server's clock, and how long it is until regent_reap has work. It fails
-- whenever a heartbeat would, so that clients count that time against no session.
CREATE PROCEDURE regent_look(watched timestamptz, disturbed boolean, OUT clock timestamptz, OUT due interval) LANGUAGE plpgsql AS $$
DECLARE
    earliest timestamptz;
    latest_renewal timestamptz;
BEGIN
    PERFORM regent_require_durability();
    SELECT min(regent_deadline(s, coalesce(watched, clock_timestamp()), disturbed)), max(renewed)
    INTO earliest, latest_renewal FROM regent_sessions s;
    clock := clock_timestamp();
    due := CASE WHEN latest_renewal > clock THEN interval '0' ELSE least(earliest - clock, interval '1 hour') END;
END $$;

CREATE PROCEDURE regent_open(session bigint, timeout interval, listener integer,
    watched timestamptz, disturbed boolean, OUT clock timestamptz, OUT due interval) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    INSERT INTO regent_sessions (id, timeout, renewed, listener) VALUES (session, timeout, clock_timestamp(), listener)
    ON CONFLICT DO NOTHING;
    PERFORM regent_await_standbys();
    COMMIT;
    CALL regent_look(watched, disturbed, clock, due);
END $$;

-- A heartbeat is a logged write, so it is acknowledged only when any other would
-- be. It does not queue for the writer lock.
CREATE PROCEDURE regent_heartbeat(session bigint, backend integer,
    watched timestamptz, disturbed boolean, OUT alive boolean, OUT clock timestamptz, OUT due interval) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    UPDATE regent_sessions SET renewed = clock_timestamp(), listener = backend WHERE id = session;
    alive := FOUND;
    IF NOT alive THEN
        PERFORM regent_await_standbys();
    END IF;
    COMMIT;
    CALL regent_look(watched, disturbed, clock, due);
END $$;

-- The caller holds the writer lock.
CREATE FUNCTION regent_remove_sessions(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    keys bytea[];
BEGIN
    DELETE FROM regent_sessions WHERE id = ANY (ids);
    WITH gone AS (DELETE FROM regent_nodes WHERE owner = ANY (ids) RETURNING key)
    SELECT array_agg(key) INTO keys FROM gone;
    PERFORM regent_announce(keys);
END $$;

-- Removes the sessions that had timed out at "cutoff", a reading of the server's
-- clock that the client has checked against its own. A session whose row is
-- locked is being renewed.
CREATE PROCEDURE regent_reap(cutoff timestamptz, watched timestamptz, disturbed boolean) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    -- After a step back, a dead session would otherwise last until the clock caught up.
    UPDATE regent_sessions SET renewed = clock_timestamp() WHERE renewed > clock_timestamp();
    PERFORM regent_remove_sessions(ARRAY(
        SELECT id FROM regent_sessions s
        WHERE regent_deadline(s, watched, disturbed) <= least(cutoff, clock_timestamp())
        FOR UPDATE SKIP LOCKED));
    COMMIT;
END $$;

CREATE PROCEDURE regent_end(session bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    PERFORM regent_remove_sessions(ARRAY[session]);
    PERFORM regent_await_standbys();
    COMMIT;
END $$;

CREATE PROCEDURE regent_settle(session bigint, at_least bigint, OUT alive boolean) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    UPDATE regent_sessions SET generation = greatest(generation, at_least) WHERE id = session;
    alive := FOUND;
    PERFORM regent_await_standbys();
    COMMIT;
END $$;

-- Creates sequential nodes, and returns their numbers. "nths" counts from 0 under
-- each parent. The caller holds the writer lock.
CREATE FUNCTION regent_create_sequential(parents bytea[], nths integer[], prefixes bytea[], contents bytea[], owners bigint[], stamp bigint)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    skip bigint := 0;
    taken boolean;
    numbers bigint[];
    paths bytea[];
    keys bytea[];
    parent_rows tid[];
BEGIN
    LOOP
        SELECT array_agg(number ORDER BY i), array_agg(named.path ORDER BY i), array_agg(keyed.key ORDER BY i),
            array_agg(p.ctid ORDER BY i), bool_or((SELECT true FROM regent_nodes n WHERE n.key = keyed.key))
        INTO numbers, paths, keys, parent_rows, taken
        FROM unnest(parents, nths, prefixes) WITH ORDINALITY s (parent, nth, prefix, i),
            LATERAL (SELECT ctid, counter + skip + nth AS number FROM regent_nodes WHERE key = parent LIMIT 1) p,
            LATERAL (SELECT prefix || translate(format('%10s', number), ' ', '0')::bytea AS path) named,
            LATERAL (SELECT substr(parent, 17) || regent_hash(named.path) AS key) keyed;
        EXIT WHEN taken IS NULL;
        skip := 2 * skip + 1; -- someone made such a name by hand
    END LOOP;
    UPDATE regent_nodes n SET counter = p.highest + 1
    FROM (SELECT place, max(number) FROM unnest(parent_rows, numbers) s (place, number) GROUP BY place) p (place, highest)
    WHERE n.ctid = p.place;
    INSERT INTO regent_nodes (key, path, data, owner, created)
    SELECT s.*, stamp FROM unnest(keys, paths, contents, owners) s;
    PERFORM regent_announce(keys);
    RETURN numbers;
END $$;

-- Applies a transaction if its conditions hold. Each condition has a key, a test,
-- a number for that test, and says whether its node is then set ('s') or deleted
-- ('d'). The outcome is applied, refused, expired or void. "failed" is the first
-- condition that does not hold, from 1, and "versions" has each condition's node's
-- version before the transaction, or -1 for a missing node.
CREATE PROCEDURE regent_commit(session bigint, carried_generation bigint, writes boolean,
    keys bytea[], tests text, operands integer[], actions text, set_contents bytea[],
    new_keys bytea[], new_paths bytea[], new_contents bytea[], new_owners bigint[],
    seq_parents bytea[], seq_nths integer[], seq_prefixes bytea[], seq_contents bytea[], seq_owners bigint[],
    payloads text[],
    OUT outcome text, OUT failed bigint, OUT versions bigint[], OUT numbers bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    stored_generation bigint;
    set_rows tid[];
    deleted_rows tid[];
    stamp bigint;
    payload text;
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    SELECT generation INTO stored_generation FROM regent_sessions WHERE id = session;
    IF NOT FOUND THEN
        outcome := 'expired';
    ELSIF stored_generation > carried_generation THEN
        outcome := 'void';
    ELSE
        -- The LIMIT keeps this one index lookup for each condition, whatever the
        -- statistics say. The writes then go straight to the rows that it found.
        SELECT min(c.i) FILTER (WHERE NOT CASE c.test
                WHEN 'e' THEN n.version IS NOT NULL AND c.operand IN (-1, n.version)
                WHEN 'p' THEN n.version IS NOT NULL AND n.owner IS NULL
                WHEN 'a' THEN n.version IS NULL
                ELSE NOT EXISTS (
                    SELECT FROM regent_nodes child
                    WHERE child.key > substr(c.key, 17) AND child.key <= substr(c.key, 17) || '\xffffffffffffffffffffffffffffffff'::bytea
                    OFFSET c.operand)
                END),
            array_agg(coalesce(n.version, -1) ORDER BY c.i),
            array_agg(n.ctid ORDER BY c.i) FILTER (WHERE c.action = 's'),
            array_agg(n.ctid) FILTER (WHERE c.action = 'd')
        INTO failed, versions, set_rows, deleted_rows
        FROM unnest(keys, string_to_array(tests, NULL), operands, string_to_array(actions, NULL))
            WITH ORDINALITY c (key, test, operand, action, i)
        LEFT JOIN LATERAL (SELECT ctid, version, owner FROM regent_nodes WHERE key = c.key LIMIT 1) n ON true;
        outcome := CASE WHEN failed IS NULL THEN 'applied' ELSE 'refused' END;
    END IF;

    IF outcome = 'applied' AND writes THEN
        IF set_rows IS NOT NULL THEN
            UPDATE regent_nodes n SET data = s.data, version = n.version + 1
            FROM unnest(set_rows, set_contents) s (place, data) WHERE n.ctid = s.place;
        END IF;
        IF cardinality(new_keys) > 0 OR cardinality(seq_parents) > 0 THEN
            stamp := nextval('regent_stamps');
        END IF;
        IF cardinality(new_keys) > 0 THEN
            INSERT INTO regent_nodes (key, path, data, owner, created)
            SELECT s.*, stamp FROM unnest(new_keys, new_paths, new_contents, new_owners) s;
        END IF;
        IF cardinality(seq_parents) > 0 THEN
            numbers := regent_create_sequential(seq_parents, seq_nths, seq_prefixes, seq_contents, seq_owners, stamp);
        END IF;
        IF deleted_rows IS NOT NULL THEN
            DELETE FROM regent_nodes WHERE ctid = ANY (deleted_rows);
        END IF;
        FOREACH payload IN ARRAY coalesce(payloads, '{}') LOOP
            PERFORM pg_notify(regent_channel(), payload);
        END LOOP;
    ELSE
        PERFORM regent_await_standbys();
    END IF;
    COMMIT;
END $$;

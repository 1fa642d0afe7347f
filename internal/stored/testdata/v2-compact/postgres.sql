--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: regent_announce(bytea[]); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_announce(keys bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.regent_announce(keys bytea[]) OWNER TO regent;

--
-- Name: regent_attach(); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_attach(OUT run uuid, OUT channel text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM regent_require_durability();
    PERFORM regent_await_standbys();
    COMMIT;
    SELECT token INTO run FROM regent_run WHERE started = pg_postmaster_start_time();
    channel := regent_channel();
END $$;


ALTER PROCEDURE public.regent_attach(OUT run uuid, OUT channel text) OWNER TO regent;

--
-- Name: regent_await_standbys(); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_await_standbys() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('synchronous_standby_names') <> '' THEN
        PERFORM setval('regent_barrier', 1);
    END IF;
END $$;


ALTER FUNCTION public.regent_await_standbys() OWNER TO regent;

--
-- Name: regent_begin_run(); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_begin_run(OUT run uuid)
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE public.regent_begin_run(OUT run uuid) OWNER TO regent;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: regent_nodes; Type: TABLE; Schema: public; Owner: regent
--

CREATE TABLE public.regent_nodes (
    version bigint DEFAULT 0 NOT NULL,
    created bigint NOT NULL,
    counter bigint DEFAULT 0 NOT NULL,
    owner bigint,
    key bytea NOT NULL,
    path bytea NOT NULL,
    data bytea NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.05', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY public.regent_nodes ALTER COLUMN data SET STORAGE EXTERNAL;


ALTER TABLE public.regent_nodes OWNER TO regent;

--
-- Name: regent_channel(); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_channel() RETURNS text
    LANGUAGE sql STABLE
    RETURN ('regent_'::text || ('public.regent_nodes'::regclass)::oid);


ALTER FUNCTION public.regent_channel() OWNER TO regent;

--
-- Name: regent_commit(bigint, bigint, boolean, bytea[], text, integer[], text, bytea[], bytea[], bytea[], bytea[], bigint[], bytea[], integer[], bytea[], bytea[], bigint[], text[]); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_commit(IN session bigint, IN carried_generation bigint, IN writes boolean, IN keys bytea[], IN tests text, IN operands integer[], IN actions text, IN set_contents bytea[], IN new_keys bytea[], IN new_paths bytea[], IN new_contents bytea[], IN new_owners bigint[], IN seq_parents bytea[], IN seq_nths integer[], IN seq_prefixes bytea[], IN seq_contents bytea[], IN seq_owners bigint[], IN payloads text[], OUT outcome text, OUT failed bigint, OUT versions bigint[], OUT numbers bigint[])
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE public.regent_commit(IN session bigint, IN carried_generation bigint, IN writes boolean, IN keys bytea[], IN tests text, IN operands integer[], IN actions text, IN set_contents bytea[], IN new_keys bytea[], IN new_paths bytea[], IN new_contents bytea[], IN new_owners bigint[], IN seq_parents bytea[], IN seq_nths integer[], IN seq_prefixes bytea[], IN seq_contents bytea[], IN seq_owners bigint[], IN payloads text[], OUT outcome text, OUT failed bigint, OUT versions bigint[], OUT numbers bigint[]) OWNER TO regent;

--
-- Name: regent_create_sequential(bytea[], integer[], bytea[], bytea[], bigint[], bigint); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_create_sequential(parents bytea[], nths integer[], prefixes bytea[], contents bytea[], owners bigint[], stamp bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.regent_create_sequential(parents bytea[], nths integer[], prefixes bytea[], contents bytea[], owners bigint[], stamp bigint) OWNER TO regent;

--
-- Name: regent_sessions; Type: TABLE; Schema: public; Owner: regent
--

CREATE TABLE public.regent_sessions (
    id bigint NOT NULL,
    timeout interval NOT NULL,
    renewed timestamp with time zone NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    listener integer NOT NULL
)
WITH (fillfactor='50');


ALTER TABLE public.regent_sessions OWNER TO regent;

--
-- Name: regent_deadline(public.regent_sessions, timestamp with time zone, boolean); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_deadline(s public.regent_sessions, watched timestamp with time zone, disturbed boolean) RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN ((s).timeout + CASE WHEN ((s).renewed >= watched) THEN (s).renewed WHEN (disturbed OR (EXISTS (SELECT FROM pg_stat_get_activity((regent_deadline.s).listener) pg_stat_get_activity(datid, pid, usesysid, application_name, state, query, wait_event_type, wait_event, xact_start, query_start, backend_start, state_change, client_addr, client_hostname, client_port, backend_xid, backend_xmin, backend_type, ssl, sslversion, sslcipher, sslbits, ssl_client_dn, ssl_client_serial, ssl_issuer_dn, gss_auth, gss_princ, gss_enc, leader_pid, query_id)))) THEN watched ELSE (s).renewed END);


ALTER FUNCTION public.regent_deadline(s public.regent_sessions, watched timestamp with time zone, disturbed boolean) OWNER TO regent;

--
-- Name: regent_end(bigint); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_end(IN session bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    PERFORM regent_remove_sessions(ARRAY[session]);
    PERFORM regent_await_standbys();
    COMMIT;
END $$;


ALTER PROCEDURE public.regent_end(IN session bigint) OWNER TO regent;

--
-- Name: regent_hash(bytea); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_hash(path bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    RETURN substr(sha256(path), 1, 16);


ALTER FUNCTION public.regent_hash(path bytea) OWNER TO regent;

--
-- Name: regent_heartbeat(bigint, integer, timestamp with time zone, boolean); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_heartbeat(IN session bigint, IN backend integer, IN watched timestamp with time zone, IN disturbed boolean, OUT alive boolean, OUT clock timestamp with time zone, OUT due interval)
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE public.regent_heartbeat(IN session bigint, IN backend integer, IN watched timestamp with time zone, IN disturbed boolean, OUT alive boolean, OUT clock timestamp with time zone, OUT due interval) OWNER TO regent;

--
-- Name: regent_look(timestamp with time zone, boolean); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_look(IN watched timestamp with time zone, IN disturbed boolean, OUT clock timestamp with time zone, OUT due interval)
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE public.regent_look(IN watched timestamp with time zone, IN disturbed boolean, OUT clock timestamp with time zone, OUT due interval) OWNER TO regent;

--
-- Name: regent_open(bigint, interval, integer, timestamp with time zone, boolean); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_open(IN session bigint, IN timeout interval, IN listener integer, IN watched timestamp with time zone, IN disturbed boolean, OUT clock timestamp with time zone, OUT due interval)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM regent_require_durability();
    INSERT INTO regent_sessions (id, timeout, renewed, listener) VALUES (session, timeout, clock_timestamp(), listener)
    ON CONFLICT DO NOTHING;
    PERFORM regent_await_standbys();
    COMMIT;
    CALL regent_look(watched, disturbed, clock, due);
END $$;


ALTER PROCEDURE public.regent_open(IN session bigint, IN timeout interval, IN listener integer, IN watched timestamp with time zone, IN disturbed boolean, OUT clock timestamp with time zone, OUT due interval) OWNER TO regent;

--
-- Name: regent_reap(timestamp with time zone, timestamp with time zone, boolean); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_reap(IN cutoff timestamp with time zone, IN watched timestamp with time zone, IN disturbed boolean)
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE public.regent_reap(IN cutoff timestamp with time zone, IN watched timestamp with time zone, IN disturbed boolean) OWNER TO regent;

--
-- Name: regent_remove_sessions(bigint[]); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_remove_sessions(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    keys bytea[];
BEGIN
    DELETE FROM regent_sessions WHERE id = ANY (ids);
    WITH gone AS (DELETE FROM regent_nodes WHERE owner = ANY (ids) RETURNING key)
    SELECT array_agg(key) INTO keys FROM gone;
    PERFORM regent_announce(keys);
END $$;


ALTER FUNCTION public.regent_remove_sessions(ids bigint[]) OWNER TO regent;

--
-- Name: regent_require_durability(); Type: FUNCTION; Schema: public; Owner: regent
--

CREATE FUNCTION public.regent_require_durability() RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.regent_require_durability() OWNER TO regent;

--
-- Name: regent_settle(bigint, bigint); Type: PROCEDURE; Schema: public; Owner: regent
--

CREATE PROCEDURE public.regent_settle(IN session bigint, IN at_least bigint, OUT alive boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM regent_require_durability();
    LOCK TABLE regent_format IN EXCLUSIVE MODE;
    UPDATE regent_sessions SET generation = greatest(generation, at_least) WHERE id = session;
    alive := FOUND;
    PERFORM regent_await_standbys();
    COMMIT;
END $$;


ALTER PROCEDURE public.regent_settle(IN session bigint, IN at_least bigint, OUT alive boolean) OWNER TO regent;

--
-- Name: regent_barrier; Type: SEQUENCE; Schema: public; Owner: regent
--

CREATE SEQUENCE public.regent_barrier
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public.regent_barrier OWNER TO regent;

--
-- Name: regent_format; Type: TABLE; Schema: public; Owner: regent
--

CREATE TABLE public.regent_format (
    version integer NOT NULL
);


ALTER TABLE public.regent_format OWNER TO regent;

--
-- Name: regent_run; Type: TABLE; Schema: public; Owner: regent
--

CREATE UNLOGGED TABLE public.regent_run (
    started timestamp with time zone NOT NULL,
    token uuid NOT NULL
);


ALTER TABLE public.regent_run OWNER TO regent;

--
-- Name: regent_stamps; Type: SEQUENCE; Schema: public; Owner: regent
--

CREATE SEQUENCE public.regent_stamps
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public.regent_stamps OWNER TO regent;

--
-- Data for Name: regent_format; Type: TABLE DATA; Schema: public; Owner: regent
--

INSERT INTO public.regent_format VALUES (1);


--
-- Data for Name: regent_nodes; Type: TABLE DATA; Schema: public; Owner: regent
--

INSERT INTO public.regent_nodes VALUES (0, 0, 0, NULL, '\xe3b0c44298fc1c149afbf4c8996fb9248a5edab282632443219e051e4ade2d1d', '\x2f', '\x');
INSERT INTO public.regent_nodes VALUES (0, 1, 0, NULL, '\x8a5edab282632443219e051e4ade2d1dfc7d055239d95d35c93e7767caf840b6', '\x2f6f7264657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b64d83852c74fa4915e4afc7488bce1eec', '\x2f6f72646572732f61646d696e', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x4d83852c74fa4915e4afc7488bce1eec4e0150ebdda05dc72c314ade2bf5e9f7', '\x2f6f72646572732f61646d696e2f64656c6574655f746f70696373', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b6e82289f1df415f92f861b86a942a3c61', '\x2f6f72646572732f62726f6b657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xe82289f1df415f92f861b86a942a3c614822ff156b6e436b75c4129e28824c2d', '\x2f6f72646572732f62726f6b6572732f696473', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xe82289f1df415f92f861b86a942a3c6196ae3d09478d2b9c23b8d5aef3e7d436', '\x2f6f72646572732f62726f6b6572732f746f70696373', '\x7b22726567656e745f6c61796f7574223a22636f6d70616374227d');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b66fb30f244c2ca0a4c4062d93f2053fdd', '\x2f6f72646572732f636c7573746572', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x6fb30f244c2ca0a4c4062d93f2053fdd17316219dde0440274d40f0d43dd673e', '\x2f6f72646572732f636c75737465722f6964', '\x7b2276657273696f6e223a2231222c226964223a22535f7951392d704b79552d336c4e6133627273755941227d');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b6ac3c0cc98f96ccbfa083d4e891e1e163', '\x2f6f72646572732f636f6e666967', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e163c2714f95ec2327631b1adec2128d0e9f', '\x2f6f72646572732f636f6e6669672f62726f6b657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e16378c679f0cc567232fc886de5b2ae6f83', '\x2f6f72646572732f636f6e6669672f636c69656e7473', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e16317b5c6acc05bf80cb82f485e5a05900c', '\x2f6f72646572732f636f6e6669672f697073', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e1634d900c16e9eefd4c20ec6d27984d25e0', '\x2f6f72646572732f636f6e6669672f746f70696373', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e163bca08dcd11fe3978afce73dd6cdfeda9', '\x2f6f72646572732f636f6e6669672f7573657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b6455ba3d597287d0b1593706f8ee3fa19', '\x2f6f72646572732f636f6e73756d657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b652c8b3282cc8b7a95b85066ab5c99876', '\x2f6f72646572732f726567656e74', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c998760ef660054cf9e5804179ef2b71b04d3c', '\x2f6f72646572732f726567656e742f62726f6b657273', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876d1ec8b428d10b9927075d4793a007ea2', '\x2f6f72646572732f726567656e742f63616e64696461746573', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c998760f6eaed0368ed6fffeb6d884af5477a5', '\x2f6f72646572732f726567656e742f666f726d6174', '\x7b2276657273696f6e223a327d');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876b49f685963f2e673b547f3b47e440ade', '\x2f6f72646572732f726567656e742f72657469726564', '\x');
INSERT INTO public.regent_nodes VALUES (0, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c9987671e426f12328b5efc9a423172703fccd', '\x2f6f72646572732f726567656e742f7061636b6564', '\x');
INSERT INTO public.regent_nodes VALUES (0, 4, 0, 8298934534085698513, '\xd1ec8b428d10b9927075d4793a007ea22a794846d46a14015e1175a103954fcd', '\x2f6f72646572732f726567656e742f63616e646964617465732f39303031', '\x7b2276657273696f6e223a352c22686f7374223a223132372e302e302e31222c22706f7274223a31303030322c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303032225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c226a6d785f706f7274223a2d312c2274696d657374616d70223a2231373938353635383336303238222c226665617475726573223a7b7d2c22726567656e745f70726f63657373223a22303438663132663831376338306236633735643462323364222c22726567656e745f636f6e74726f6c6c65725f6f6e6c79223a747275652c22726567656e745f6665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c22726567656e745f6661696c5f61667465725f6d73223a3132303030302c22726567656e745f73657373696f6e5f74696d656f75745f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (0, 5, 0, 8668383585001382086, '\x4822ff156b6e436b75c4129e28824c2d5600e24162a07d9f44f654fd7315ef0c', '\x2f6f72646572732f62726f6b6572732f6964732f32', '\x7b2276657273696f6e223a352c22686f7374223a223132372e302e302e31222c22706f7274223a31303030312c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303031225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c227261636b223a227261636b2d32222c226a6d785f706f7274223a2d312c2274696d657374616d70223a2231373938353635383336303333222c226665617475726573223a7b7d2c22726567656e745f70726f63657373223a22623039613037306533643931326139333265656364353363222c22726567656e745f73746f72616765223a226469736b2d32222c22726567656e745f736572766963655f61646472657373223a22736572766963652e696e76616c69643a32222c22726567656e745f6665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c22726567656e745f6661696c5f61667465725f6d73223a3132303030302c22726567656e745f6361706163697479223a322c22726567656e745f6c6f61645f6c696d697473223a7b226279746573223a313030303030303030303030307d2c22726567656e745f73657373696f6e5f74696d656f75745f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (1, 2, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c9987639ea198b34a5e704695ee7c780dd0194', '\x2f6f72646572732f726567656e742f65706f6368', '\x');
INSERT INTO public.regent_nodes VALUES (0, 10, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b6d79d602998ded1c756503a28e7c3fe5e', '\x2f6f72646572732f636f6e74726f6c6c65725f65706f6368', '\x31');
INSERT INTO public.regent_nodes VALUES (0, 10, 0, NULL, '\x39ea198b34a5e704695ee7c780dd0194303f480ba2dbfdb67efc72be7294905c', '\x2f6f72646572732f726567656e742f65706f63682f31', '\x');
INSERT INTO public.regent_nodes VALUES (1, 2, 0, NULL, '\xfc7d055239d95d35c93e7767caf840b63bba380ff097021e73f7d693ebe4ea77', '\x2f6f72646572732f6c61746573745f70726f64756365725f69645f626c6f636b', '\x7b2276657273696f6e223a312c2262726f6b6572223a312c22626c6f636b5f7374617274223a2230222c22626c6f636b5f656e64223a22393939227d');
INSERT INTO public.regent_nodes VALUES (8, 2, 0, NULL, '\x71e426f12328b5efc9a423172703fccd6b21e65cb9e54059281dd4d58c50640d', '\x2f6f72646572732f726567656e742f7061636b65642f696e6465782d30', '\x00524750030014000006646f6f6d65640a27ac78bf3a629c79f753186a1b4ba4620a010000000101046c6f73740cff3c7e13982496dcb0c2567bfc7de65c0c010000000101066d656e64656402343f626cdcf338b5d70a9e0b1d26619202010000000100066d6f76696e67144744ca304f4953ff915428779c7be4af0802010000010006736861726473140900000000000000000000000000000014ac020009226c61746572223a3101d00fd83602000106737465616479145c45506e3286a753df749b26ec0180b6060201000001000d740d4f');
INSERT INTO public.regent_nodes VALUES (0, 2, 1, NULL, '\xfc7d055239d95d35c93e7767caf840b69bcf2f6f2d4253f1c1a0932d86aa9a05', '\x2f6f72646572732f6973725f6368616e67655f6e6f74696669636174696f6e', '\x');
INSERT INTO public.regent_nodes VALUES (1, 2, 0, NULL, '\xe82289f1df415f92f861b86a942a3c61e5d4f3feb01a11c412e5f45b9c753b30', '\x2f6f72646572732f62726f6b6572732f7365716964', '\x');
INSERT INTO public.regent_nodes VALUES (1, 2, 6, NULL, '\xac3c0cc98f96ccbfa083d4e891e1e16309208b29ff093a5ce732f8b5b1d92def', '\x2f6f72646572732f636f6e6669672f6368616e676573', '\x7b22726567656e745f707572676564223a22636f6e6669675f6368616e67655f30303030303030303030227d');
INSERT INTO public.regent_nodes VALUES (0, 2, 1, NULL, '\xfc7d055239d95d35c93e7767caf840b62a34ee80c9ef28a143e2f93ea086d934', '\x2f6f72646572732f6c6f675f6469725f6576656e745f6e6f74696669636174696f6e', '\x');
INSERT INTO public.regent_nodes VALUES (19, 2, 0, NULL, '\x71e426f12328b5efc9a423172703fccd4baf90c5d38ab0bee0333ae54b028877', '\x2f6f72646572732f726567656e742f7061636b65642f6d616e6966657374', '\x0052475004001401148b2d4a24000000140d740d4fd38b6db3');
INSERT INTO public.regent_nodes VALUES (0, 6, 0, 1355078496422230478, '\x4822ff156b6e436b75c4129e28824c2d42abc17f532c049ce500935333d1247b', '\x2f6f72646572732f62726f6b6572732f6964732f33', '\x7b2276657273696f6e223a352c22686f7374223a223132372e302e302e31222c22706f7274223a31303030352c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303035225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c227261636b223a227261636b2d33222c226a6d785f706f7274223a2d312c2274696d657374616d70223a2231373938353635383336303334222c226665617475726573223a7b7d2c22726567656e745f70726f63657373223a22383562623737616435383734383566616635366135343534222c22726567656e745f73746f72616765223a226469736b2d33222c22726567656e745f736572766963655f61646472657373223a22736572766963652e696e76616c69643a33222c22726567656e745f6665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c22726567656e745f6661696c5f61667465725f6d73223a3132303030302c22726567656e745f6361706163697479223a322c22726567656e745f6c6f61645f6c696d697473223a7b226279746573223a313030303030303030303030307d2c22726567656e745f73657373696f6e5f74696d656f75745f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (0, 23, 0, NULL, '\x4e0150ebdda05dc72c314ade2bf5e9f7b87df93b0a9a2873c8f461dcfffe03ec', '\x2f6f72646572732f61646d696e2f64656c6574655f746f706963732f646f6f6d6564', '\x7b22726567656e745f746f7069635f6964223a224a367834767a70696e486e33557868714730756b5967227d');
INSERT INTO public.regent_nodes VALUES (0, 24, 0, NULL, '\xb49f685963f2e673b547f3b47e440ade8168182c78a50bc0c8d60d7f30973030', '\x2f6f72646572732f726567656e742f726574697265642f36', '\x');
INSERT INTO public.regent_nodes VALUES (0, 26, 0, 2693505049430114013, '\x4822ff156b6e436b75c4129e28824c2dbf7058765010ea8bf7c8b5e95e6ef0a6', '\x2f6f72646572732f62726f6b6572732f6964732f35', '\x7b2276657273696f6e223a352c22686f7374223a223132372e302e302e31222c22706f7274223a31303030382c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303038225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c227261636b223a227261636b2d35222c226a6d785f706f7274223a2d312c2274696d657374616d70223a2231373938353635383336393537222c226665617475726573223a7b7d2c22726567656e745f70726f63657373223a22633839666461613862666635356631373364393135376435222c22726567656e745f73746f72616765223a227365636f6e642d6469736b2d35222c22726567656e745f736572766963655f61646472657373223a22736572766963652e696e76616c69643a35222c22726567656e745f6665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c22726567656e745f6661696c5f61667465725f6d73223a3132303030302c22726567656e745f6361706163697479223a322c22726567656e745f6c6f61645f6c696d697473223a7b226279746573223a313030303030303030303030307d2c22726567656e745f73657373696f6e5f74696d656f75745f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (16, 13, 0, NULL, '\x71e426f12328b5efc9a423172703fccd11d4bd8feaf261e5d9b1d75499c7a61c', '\x2f6f72646572732f726567656e742f7061636b65642f706167652d31', '\x00524750010114000106646f6f6d65640a27ac78bf3a629c79f753186a1b4ba4620a010000000003020104060201010101010001046c6f73740cff3c7e13982496dcb0c2567bfc7de65c0c0100000000030205041000030301010500066469736b2d350000002106736861726473140900000000000000000000000000000014ac020009226c61746572223a3101d00fd83600020101070200e807010101020102070301e807010102020101070202e807010101020102070303e807010102020101070204e807010101020102070305e807010102020101070206e807010101020102070307e807010102020101070208e807010101020102070309e80701010202010107020ae80701010102010207030be80701010202010107020ce80701010102010207030de80701010202010107020ee80701010102010207030fe807010102020101070210e807010101020102070311e807010102020101070212e807010101020102070313e807010102020101070214e807010101020102070315e807010102020101070216e807010101020102070317e807010102020101070218e807010101020102070319e80701010202010107021ae80701010102010207031be80701010202010107021ce80701010102010207031de80701010202010107021ee80701010102010207031fe807010102020101070220e807010101294ccbd4');
INSERT INTO public.regent_nodes VALUES (0, 19, 0, NULL, '\x78c679f0cc567232fc886de5b2ae6f83f40da658c7ad9d5f66f683e7663b8639', '\x2f6f72646572732f636f6e6669672f636c69656e74732f746865253230617070', '\x7b2276657273696f6e223a312c22636f6e666967223a7b226f776e6572223a2274686520617070227d7d');
INSERT INTO public.regent_nodes VALUES (0, 19, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92def49ec6c8472f8bfd901941780a51ae6be', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303033', '\x7b2276657273696f6e223a322c22656e746974795f70617468223a22636c69656e74732f746865253230617070227d');
INSERT INTO public.regent_nodes VALUES (0, 9, 0, 5174967198080138544, '\x4822ff156b6e436b75c4129e28824c2d0ccd35e88674baf97a36a3c6fdc40c6d', '\x2f6f72646572732f62726f6b6572732f6964732f31', '\x7b2276657273696f6e223a352c22686f7374223a223132372e302e302e31222c22706f7274223a31303030332c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303033225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c227261636b223a227261636b2d31222c226a6d785f706f7274223a2d312c2274696d657374616d70223a2231373938353635383336303533222c226665617475726573223a7b7d2c22726567656e745f70726f63657373223a22663466343332323765316166623766633361356338336134222c22726567656e745f73746f72616765223a226469736b2d31222c22726567656e745f736572766963655f61646472657373223a22736572766963652e696e76616c69643a31222c22726567656e745f6665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c22726567656e745f6661696c5f61667465725f6d73223a3132303030302c22726567656e745f6361706163697479223a322c22726567656e745f6c6f61645f6c696d697473223a7b226279746573223a313030303030303030303030307d2c22726567656e745f73657373696f6e5f74696d656f75745f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (0, 10, 0, 8298934534085698513, '\xfc7d055239d95d35c93e7767caf840b6d820be973ae0e4925c2156460d31eed8', '\x2f6f72646572732f636f6e74726f6c6c6572', '\x7b2276657273696f6e223a322c2262726f6b65726964223a393030312c2274696d657374616d70223a2231373938353635383336303736222c226b72616674436f6e74726f6c6c657245706f6368223a2d312c22656e64706f696e7473223a5b22504c41494e544558543a2f2f3132372e302e302e313a3130303032225d2c226c697374656e65725f73656375726974795f70726f746f636f6c5f6d6170223a7b22504c41494e54455854223a22504c41494e54455854227d2c22726567656e745f70726f63657373223a22303438663132663831376338306236633735643462323364222c22726567656e745f6661696c5f61667465725f6d73223a3132303030307d');
INSERT INTO public.regent_nodes VALUES (0, 16, 0, NULL, '\x4d900c16e9eefd4c20ec6d27984d25e072111395900d2fb6810eaf6a3111edec', '\x2f6f72646572732f636f6e6669672f746f706963732f737465616479', '\x7b2276657273696f6e223a312c22636f6e666967223a7b226f776e6572223a22737465616479227d7d');
INSERT INTO public.regent_nodes VALUES (0, 16, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92def694c75442295ea736674dc4e304b6013', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303030', '\x7b2276657273696f6e223a322c22656e746974795f70617468223a22746f706963732f737465616479227d');
INSERT INTO public.regent_nodes VALUES (0, 21, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c9987610599289fc2faf8cadd9f150c964365b', '\x2f6f72646572732f726567656e742f73656e736974697665', '\x');
INSERT INTO public.regent_nodes VALUES (0, 22, 0, NULL, '\x10599289fc2faf8cadd9f150c964365bb17d242cffb625710a11aabcb50bffe1', '\x2f6f72646572732f726567656e742f73656e7369746976652f746f6b656e', '\x');
INSERT INTO public.regent_nodes VALUES (0, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3c56545fe3cf49f567f6f3baa046924b97', '\x2f6f72646572732f726567656e742f62726f6b6572732f31', '\x7b2276657273696f6e223a312c2270726f63657373223a22663466343332323765316166623766633361356338336134222c2273746f72616765223a226469736b2d31222c2265706f6368223a392c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3134333535393338325a222c227261636b223a227261636b2d31222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d7d');
INSERT INTO public.regent_nodes VALUES (0, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3cdc45a32186adda118fb20c3639d0d3e1', '\x2f6f72646572732f726567656e742f62726f6b6572732f32', '\x7b2276657273696f6e223a312c2270726f63657373223a22623039613037306533643931326139333265656364353363222c2273746f72616765223a226469736b2d32222c2265706f6368223a352c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3134333535393338325a222c227261636b223a227261636b2d32222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d7d');
INSERT INTO public.regent_nodes VALUES (0, 17, 0, NULL, '\xc2714f95ec2327631b1adec2128d0e9f5ddcddb6db1cfa3af9626eacf3cc4968', '\x2f6f72646572732f636f6e6669672f62726f6b6572732f31', '\x7b2276657273696f6e223a312c22636f6e666967223a7b226f776e6572223a2231227d7d');
INSERT INTO public.regent_nodes VALUES (0, 17, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92def147f761ca94081dfbec38b11c1cbd3ae', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303031', '\x7b2276657273696f6e223a322c22656e746974795f70617468223a2262726f6b6572732f31227d');
INSERT INTO public.regent_nodes VALUES (0, 18, 0, NULL, '\xc2714f95ec2327631b1adec2128d0e9f4e3d56b47424c2460b21a9c659ed436c', '\x2f6f72646572732f636f6e6669672f62726f6b6572732f3c64656661756c743e', '\x7b2276657273696f6e223a312c22636f6e666967223a7b226f776e6572223a223c64656661756c743e227d7d');
INSERT INTO public.regent_nodes VALUES (0, 18, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92def9928dad036585c49299df828cd772163', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303032', '\x7b2276657273696f6e223a322c22656e746974795f70617468223a2262726f6b6572732f3c64656661756c743e227d');
INSERT INTO public.regent_nodes VALUES (0, 27, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876a8e9bd3bff5bca1fdfd5450f660b95a3', '\x2f6f72646572732f726567656e742f6661696c75726573', '\x');
INSERT INTO public.regent_nodes VALUES (1, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3ce05d598d856acdf0850e86a2ae861705', '\x2f6f72646572732f726567656e742f62726f6b6572732f33', '\x7b2276657273696f6e223a312c2270726f63657373223a22383562623737616435383734383566616635366135343534222c2273746f72616765223a226469736b2d33222c2265706f6368223a362c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3134333535393338325a222c226c656176696e67223a747275652c227261636b223a227261636b2d33222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876c11d396eaa5d8fc449e355bfc9302ce2', '\x2f6f72646572732f726567656e742f62616c616e636572', '\x7b2276657273696f6e223a312c226d6f6465223a226f6666222c227265706169725f61667465725f6d73223a3930303030302c226d61785f6d6f766573223a32302c226d61785f6d6f7665735f7065725f62726f6b6572223a342c22696e74657276616c5f6d73223a33303030302c22636f72646f6e73223a7b2236223a22636f72646f6e6564227d2c2270696e73223a5b7b22746f706963223a22737465616479222c22746f7069635f6964223a2241514141414141414141414141414141414141414141222c22706172746974696f6e73223a5b305d7d5d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c998760d3ca7c5904c979478db26b89d273256', '\x2f6f72646572732f726567656e742f62616c616e6365725f6d6f766573', '\x7b2276657273696f6e223a312c226d6f766573223a5b7b22746f706963223a22737465616479222c22706172746974696f6e223a302c2266726f6d223a5b312c325d2c22746f223a5b312c335d2c22726561736f6e223a22647261696e227d5d7d');
INSERT INTO public.regent_nodes VALUES (1, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3c0b1634f86db9d03237c2ed940cab0c30', '\x2f6f72646572732f726567656e742f62726f6b6572732f34', '\x7b2276657273696f6e223a312c2270726f63657373223a22636432373539636530303338613536626134613233333236222c2273746f72616765223a226469736b2d34222c2265706f6368223a332c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3134333535393338325a222c22646f776e223a22323032362d31322d32395431373a33373a31362e385a222c227261636b223a227261636b2d34222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d7d');
INSERT INTO public.regent_nodes VALUES (1, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3cfab16bfc652f2c0bb8baffeb02b7efbe', '\x2f6f72646572732f726567656e742f62726f6b6572732f36', '\x7b2276657273696f6e223a312c2270726f63657373223a22656334306232323961326165396333376636306463616638222c2273746f72616765223a226469736b2d36222c2265706f6368223a372c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3134333535393338325a222c22646f776e223a22323032362d31322d32395431373a33373a31362e385a222c227261636b223a227261636b2d36222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\xa8e9bd3bff5bca1fdfd5450f660b95a3b8f19bda4c7987faf2e59e373fe94e6e', '\x2f6f72646572732f726567656e742f6661696c757265732f34', '\x7b2276657273696f6e223a312c2262726f6b6572223a342c2270726f63657373223a22676f6e65222c2261646472657373223a223132372e302e302e313a39303934222c2266696e64696e67223a2263726173686564222c2265766964656e6365223a2274686520636f6e6e656374696f6e207761732072656675736564222c226a75646765223a393030312c227769746e657373223a312c2276657264696374223a747275652c2274696d65223a22323032362d31322d32395431373a33373a31372e3030373237323531375a222c22636f6e74726f6c6c65725f65706f6368223a317d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x4d83852c74fa4915e4afc7488bce1eecfca82104473904f2434c7eb205e43a4f', '\x2f6f72646572732f61646d696e2f726561737369676e5f706172746974696f6e73', '\x7b2276657273696f6e223a312c22706172746974696f6e73223a5b0a7b22746f706963223a22737465616479222c22706172746974696f6e223a302c227265706c69636173223a5b322c335d7d5d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x4d83852c74fa4915e4afc7488bce1eec7f16fd7b4df5517b6d0e12ae0d2d563e', '\x2f6f72646572732f61646d696e2f7072656665727265645f7265706c6963615f656c656374696f6e', '\x7b2276657273696f6e223a312c22706172746974696f6e73223a5b7b22746f706963223a22737465616479222c22706172746974696f6e223a317d5d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x9bcf2f6f2d4253f1c1a0932d86aa9a056fc80d9fb89af709a2818768bf2f6b33', '\x2f6f72646572732f6973725f6368616e67655f6e6f74696669636174696f6e2f6973725f6368616e67655f30303030303030303030', '\x7b2276657273696f6e223a312c22706172746974696f6e73223a5b7b22746f706963223a22737465616479222c22706172746974696f6e223a317d5d7d');
INSERT INTO public.regent_nodes VALUES (2, 11, 0, NULL, '\x0ef660054cf9e5804179ef2b71b04d3ce5ed7ba4b9c89f60023d5121cfa0b0d3', '\x2f6f72646572732f726567656e742f62726f6b6572732f35', '\x7b2276657273696f6e223a312c2270726f63657373223a22633839666461613862666635356631373364393135376435222c2273746f72616765223a227365636f6e642d6469736b2d35222c2265706f6368223a32362c226a6f696e6564223a22323032362d31322d32395431373a33373a31362e3936333031303234365a222c227261636b223a227261636b2d35222c226665617475726573223a5b2262756c6b5f6e6f7469636573222c226368756e6b73222c2262616c616e636572222c2273696e676c655f6f776e6572222c2268656172746265617473225d2c226f776564223a7b226d656e646564223a7b226c6f73745f73746f72616765223a226469736b2d35227d7d7d');
INSERT INTO public.regent_nodes VALUES (8, 12, 0, NULL, '\x71e426f12328b5efc9a423172703fccd3b5fd34769c3260d4fbab08a48b2f77d', '\x2f6f72646572732f726567656e742f7061636b65642f706167652d30', '\x005247500100140001066d656e64656402343f626cdcf338b5d70a9e0b1d26619202010000000003020504060601010101050002066d6f76696e67144744ca304f4953ff915428779c7be4af0802010000140b03030102010301020202010703010101020201030201020d02000101020102000002030200000206737465616479145c45506e3286a753df749b26ec0180b6060201000014030201020702000001020102030202010a02010101010101000000218b020673686172647314020102070321e807010102020101070222e807010101020102070323e807010102020101070224e807010101020102070325e807010102020101070226e807010101020102070327e807010102020101070228e807010101020102070329e80701010202010107022ae80701010102010207032be80701010202010107022ce80701010102010207032de80701010202010107022ee80701010102010207032fe807010102020101070230e807010101020102070331e807010102020101070232e807010101020102070333e807010102020101070234e807010101020102070335e807010102020101070236e807010101020102070337e807010102020101070238e807010101020102070339e80701010202010107023ae80701010102010207033be80701010202010107023ce80701010102010207033de80701010202010107023ee80701010102010207033fe807010102020101070240e807010101020102070341e807010102020101070242e807010101020102070343e807010102020101070244e807010101020102070345e807010102020101070246e807010101020102070347e807010102020101070248e807010101020102070349e80701010202010107024ae80701010102010207034be80701010202010107024ce80701010102010207034de80701010202010107024ee80701010102010207034fe807010102020101070250e807010101020102070351e807010102020101070252e807010101020102070353e807010102020101070254e807010101020102070355e807010102020101070256e807010101020102070357e807010102020101070258e807010101020102070359e80701010202010107025ae80701010102010207035be80701010202010107025ce80701010102010207035de80701010202010107025ee80701010102010207035fe807010102020101070260e807010101020102070361e807010102020101070262e807010101020102070363e807010102020101070264e807010101020102070365e807010102020101070266e807010101020102070367e807010102020101070268e807010101020102070369e80701010202010107026ae80701010102010207036be80701010202010107026ce80701010102010207036de80701010202010107026ee80701010102010207036fe807010102020101070270e807010101020102070371e807010102020101070272e807010101020102070373e807010102020101070274e807010101020102070375e807010102020101070276e807010101020102070377e807010102020101070278e807010101020102070379e80701010202010107027ae80701010102010207037be80701010202010107027ce80701010102010207037de80701010202010107027ee80701010102010207037fe80701010202010108028001e80701010102010208038101e80701010202010108028201e80701010102010208038301e80701010202010108028401e80701010102010208038501e80701010202010108028601e80701010102010208038701e80701010202010108028801e80701010102010208038901e80701010202010108028a01e80701010102010208038b01e80701010202010108028c01e80701010102010208038d01e80701010202010108028e01e80701010102010208038f01e80701010202010108029001e80701010102010208039101e80701010202010108029201e80701010102010208039301e80701010202010108029401e80701010102010208039501e80701010202010108029601e80701010102010208039701e80701010202010108029801e80701010102010208039901e80701010202010108029a01e80701010102010208039b01e80701010202010108029c01e80701010102010208039d01e80701010202010108029e01e80701010102010208039f01e8070101020201010802a001e8070101010201020803a101e8070101020201010802a201e8070101010201020803a301e8070101020201010802a401e8070101010201020803a501e8070101020201010802a601e8070101010201020803a701e8070101020201010802a801e8070101010201020803a901e8070101020201010802aa01e8070101010201020803ab01e8070101020201010802ac01e8070101010201020803ad01e8070101020201010802ae01e8070101010201020803af01e8070101020201010802b001e8070101010201020803b101e8070101020201010802b201e8070101010201020803b301e8070101020201010802b401e8070101010201020803b501e8070101020201010802b601e8070101010201020803b701e8070101020201010802b801e8070101010201020803b901e8070101020201010802ba01e8070101010201020803bb01e8070101020201010802bc01e8070101010201020803bd01e8070101020201010802be01e8070101010201020803bf01e8070101020201010802c001e8070101010201020803c101e8070101020201010802c201e8070101010201020803c301e8070101020201010802c401e8070101010201020803c501e8070101020201010802c601e8070101010201020803c701e8070101020201010802c801e8070101010201020803c901e8070101020201010802ca01e8070101010201020803cb01e8070101020201010802cc01e8070101010201020803cd01e8070101020201010802ce01e8070101010201020803cf01e8070101020201010802d001e8070101010201020803d101e8070101020201010802d201e8070101010201020803d301e8070101020201010802d401e8070101010201020803d501e8070101020201010802d601e8070101010201020803d701e8070101020201010802d801e8070101010201020803d901e8070101020201010802da01e8070101010201020803db01e8070101020201010802dc01e8070101010201020803dd01e8070101020201010802de01e8070101010201020803df01e8070101020201010802e001e8070101010201020803e101e8070101020201010802e201e8070101010201020803e301e8070101020201010802e401e8070101010201020803e501e8070101020201010802e601e8070101010201020803e701e8070101020201010802e801e8070101010201020803e901e8070101020201010802ea01e8070101010201020803eb01e8070101020201010802ec01e8070101010201020803ed01e8070101020201010802ee01e8070101010201020803ef01e8070101020201010802f001e8070101010201020803f101e8070101020201010802f201e8070101010201020803f301e8070101020201010802f401e8070101010201020803f501e8070101020201010802f601e8070101010201020803f701e8070101020201010802f801e8070101010201020803f901e8070101020201010802fa01e8070101010201020803fb01e8070101020201010802fc01e8070101010201020803fd01e8070101020201010802fe01e8070101010201020803ff01e80701010202010108028002e80701010102010208038102e80701010202010108028202e80701010102010208038302e80701010202010108028402e80701010102010208038502e80701010202010108028602e80701010102010208038702e80701010202010108028802e80701010102010208038902e80701010202010108028a02e80701010102010208038b02e80701010202010108028c02e80701010102010208038d02e80701010202010108028e02e80701010102010208038f02e80701010202010108029002e80701010102010208039102e80701010202010108029202e80701010102010208039302e80701010202010108029402e80701010102010208039502e80701010202010108029602e80701010102010208039702e80701010202010108029802e80701010102010208039902e80701010202010108029a02e80701010102010208039b02e80701010202010108029c02e80701010102010208039d02e80701010202010108029e02e80701010102010208039f02e8070101020201010802a002e8070101010201020803a102e8070101020201010802a202e8070101010201020803a302e8070101020201010802a402e8070101010201020803a502e8070101020201010802a602e8070101010201020803a702e8070101020201010802a802e8070101010201020803a902e8070101020201010802aa02e8070101010201020803ab02e8070101029cd8f834');
INSERT INTO public.regent_nodes VALUES (18, 12, 0, NULL, '\x71e426f12328b5efc9a423172703fccd4806e978b87c7b5d55e08772769dc1d8', '\x2f6f72646572732f726567656e742f7061636b65642f7461626c652d30', '\x00524750020014149cd8f83414294ccbd48b2d4a24');
INSERT INTO public.regent_nodes VALUES (0, 20, 0, NULL, '\xbca08dcd11fe3978afce73dd6cdfeda90419c6db242ee882aad2d1bb1a6c1cad', '\x2f6f72646572732f636f6e6669672f75736572732f434e2533447a6f254333254142', '\x7b2276657273696f6e223a312c22636f6e666967223a7b226f776e6572223a22434e3d7a6fc3ab227d7d');
INSERT INTO public.regent_nodes VALUES (0, 20, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92def538f9dcb2bd5ceca579f1613f72efb94', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303034', '\x7b2276657273696f6e223a322c22656e746974795f70617468223a2275736572732f434e2533447a6f254333254142227d');
INSERT INTO public.regent_nodes VALUES (4, 14, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876f0097acad6690f0ba71f11e52ed921de', '\x2f6f72646572732f726567656e742f7265706f7274', '\x7b2276657273696f6e223a312c22636f6e74726f6c6c65725f65706f6368223a312c2277616974696e67223a5b7b22746f706963223a22646f6f6d6564222c227375626a656374223a22646f6f6d6564222c2274657874223a2264656c6574696f6e20776169747320666f722062726f6b657220342028646f776e29227d2c7b22746f706963223a226c6f7374222c227375626a656374223a226c6f73742d30222c2274657874223a22686173206e6f206c65616465723a2062726f6b657220352c20746865206c61737420696e2073796e632c206c6f7374206974732073746f726167653b206974206e6565647320746861742073746f72616765206261636b2c206f7220616e20756e636c65616e20656c656374696f6e227d2c7b22746f706963223a226d6f76696e67222c227375626a656374223a226d6f76696e672d30222c2274657874223a226d6f766520746f205b3320315d20776169747320666f722062726f6b6572203320746f206a6f696e2074686520495352227d5d2c22756e7265616461626c65223a5b7b22746f706963223a226d656e646564222c227375626a656374223a222f726567656e742f7061636b65642f706167652d30222c2274657874223a226974206973206e6f742061207061636b6564206e6f6465227d2c7b22746f706963223a226d656e646564222c227375626a656374223a222f726567656e742f7061636b65642f706167652d30222c2274657874223a226974206973206e6f742061207061636b6564206e6f6465227d5d2c2264726f70706564223a5b7b2274696d65223a22323032362d31322d32395431373a33373a31362e3838335a222c22746f706963223a22756e6b6e6f776e222c227375626a656374223a22756e6b6e6f776e2d30222c2274657874223a226e6f74206d6f7665643a20746f706963205c22756e6b6e6f776e5c2220646f6573206e6f74206578697374227d5d2c226465636973696f6e73223a5b7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722031222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722032222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722033222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722034222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722035222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134335a222c227375626a656374223a2262726f6b65722036222c2274657874223a2272656769737465726564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3134345a222c227375626a656374223a2262726f6b65722039303031222c2274657874223a22626563616d652074686520636f6e74726f6c6c6572227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3137385a222c22746f706963223a226d656e646564222c227375626a656374223a226d656e646564222c2274657874223a22637265617465642077697468203120706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3232365a222c22746f706963223a2266696c6c6572222c227375626a656374223a2266696c6c6572222c2274657874223a226372656174656420776974682035303020706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3238375a222c22746f706963223a22737465616479222c227375626a656374223a22737465616479222c2274657874223a22637265617465642077697468203220706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3333335a222c22746f706963223a226d6f76696e67222c227375626a656374223a226d6f76696e67222c2274657874223a22637265617465642077697468203220706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3337375a222c22746f706963223a22646f6f6d6564222c227375626a656374223a22646f6f6d6564222c2274657874223a22637265617465642077697468203120706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3430385a222c22746f706963223a226c6f7374222c227375626a656374223a226c6f7374222c2274657874223a22637265617465642077697468203120706172746974696f6e73227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3438395a222c22746f706963223a2266696c6c6572222c227375626a656374223a2266696c6c6572222c2274657874223a2264656c65746564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3735335a222c22746f706963223a226d6f76696e67222c227375626a656374223a226d6f76696e672d30222c2274657874223a22626567616e20746f206d6f76652066726f6d205b3220315d20746f205b3320315d227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e385a222c227375626a656374223a2262726f6b65722034222c2274657874223a226974732073657373696f6e20656e646564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e385a222c227375626a656374223a2262726f6b65722036222c2274657874223a226974732073657373696f6e20656e646564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e38375a222c227375626a656374223a2262726f6b65722036222c2274657874223a2277617320726574697265643b206e6f7468696e6720776169747320666f7220697420616e79206d6f7265227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3931325a222c227375626a656374223a2262726f6b65722035222c2274657874223a226974732073657373696f6e20656e646564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3932335a222c22746f706963223a226c6f7374222c227375626a656374223a226c6f73742d30222c2274657874223a226c6561646572203520746f206e6f6e653a2062726f6b6572203527732073657373696f6e20656e646564227d2c7b2274696d65223a22323032362d31322d32395431373a33373a31362e3936335a222c227375626a656374223a2262726f6b65722035222c2274657874223a227265737461727465642077697468206e65772073746f72616765227d5d7d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x2a34ee80c9ef28a143e2f93ea086d9341f8cbb9d3b9f4138f86ba719e9260629', '\x2f6f72646572732f6c6f675f6469725f6576656e745f6e6f74696669636174696f6e2f6c6f675f6469725f6576656e745f30303030303030303030', '\x7b2276657273696f6e223a312c2262726f6b6572223a322c226576656e74223a317d');
INSERT INTO public.regent_nodes VALUES (0, 28, 0, NULL, '\x09208b29ff093a5ce732f8b5b1d92defea50ebe9ab4762071eace685c7fe6c3e', '\x2f6f72646572732f636f6e6669672f6368616e6765732f636f6e6669675f6368616e67655f30303030303030303035', '\x7b2276657273696f6e223a322c22726567656e745f656e746974696573223a5b22746f706963732f737465616479222c2262726f6b6572732f31222c2262726f6b6572732f3c64656661756c743e222c22636c69656e74732f746865253230617070222c2275736572732f434e2533447a6f254333254142225d7d');
INSERT INTO public.regent_nodes VALUES (0, 29, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876617d3db6faa478f6714366de7943ac72', '\x2f6f72646572732f726567656e742f6368616c6c656e676573', '\x');
INSERT INTO public.regent_nodes VALUES (0, 30, 0, 6447851177397335276, '\x617d3db6faa478f6714366de7943ac72a2b219c15ef03d82c0d57e961cb1d479', '\x2f6f72646572732f726567656e742f6368616c6c656e6765732f31', '\x');
INSERT INTO public.regent_nodes VALUES (0, 31, 0, NULL, '\x52c8b3282cc8b7a95b85066ab5c99876ce1ecb61f51c69dd22b4d87e80942645', '\x2f6f72646572732f726567656e742f6f626a656374696f6e73', '\x');
INSERT INTO public.regent_nodes VALUES (0, 32, 0, 6447851177397335276, '\xce1ecb61f51c69dd22b4d87e80942645f1a9ba015bd1cf9824b0511bde6a13ad', '\x2f6f72646572732f726567656e742f6f626a656374696f6e732f32', '\x');


--
-- Data for Name: regent_run; Type: TABLE DATA; Schema: public; Owner: regent
--

INSERT INTO public.regent_run VALUES ('2026-12-29 17:37:15.689734+00', '61a565df-d56d-4852-9f4c-e58f633fbcaa');


--
-- Data for Name: regent_sessions; Type: TABLE DATA; Schema: public; Owner: regent
--

INSERT INTO public.regent_sessions VALUES (8668383585001382086, '00:02:00', '2026-12-29 17:37:15.927193+00', 0, 29632);
INSERT INTO public.regent_sessions VALUES (8298934534085698513, '00:02:00', '2026-12-29 17:37:15.928019+00', 0, 29632);
INSERT INTO public.regent_sessions VALUES (5174967198080138544, '00:02:00', '2026-12-29 17:37:15.981824+00', 0, 29632);
INSERT INTO public.regent_sessions VALUES (1355078496422230478, '00:02:00', '2026-12-29 17:37:16.018674+00', 0, 29632);
INSERT INTO public.regent_sessions VALUES (2693505049430114013, '00:02:00', '2026-12-29 17:37:16.940731+00', 0, 29632);
INSERT INTO public.regent_sessions VALUES (6447851177397335276, '00:02:00', '2026-12-29 17:37:17.025355+00', 0, 29632);


--
-- Name: regent_barrier; Type: SEQUENCE SET; Schema: public; Owner: regent
--

SELECT pg_catalog.setval('public.regent_barrier', 1, false);


--
-- Name: regent_stamps; Type: SEQUENCE SET; Schema: public; Owner: regent
--

SELECT pg_catalog.setval('public.regent_stamps', 32, true);


--
-- Name: regent_nodes regent_nodes_pkey; Type: CONSTRAINT; Schema: public; Owner: regent
--

ALTER TABLE ONLY public.regent_nodes
    ADD CONSTRAINT regent_nodes_pkey PRIMARY KEY (key);


--
-- Name: regent_sessions regent_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: regent
--

ALTER TABLE ONLY public.regent_sessions
    ADD CONSTRAINT regent_sessions_pkey PRIMARY KEY (id);


--
-- Name: regent_nodes_owner; Type: INDEX; Schema: public; Owner: regent
--

CREATE INDEX regent_nodes_owner ON public.regent_nodes USING btree (owner) WHERE (owner IS NOT NULL);


--
-- PostgreSQL database dump complete
--



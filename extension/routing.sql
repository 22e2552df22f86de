-- Makes this database a router for the shards of the PL/Proxy server named openlup. Run it again after an update.
--
-- Each caller reaches the shards through their own user mapping, so it is the shards that decide what a role may
-- do, and that name the actor.
BEGIN;
SET LOCAL client_min_messages = warning;
SET LOCAL search_path = pg_catalog, pg_temp;
CREATE SCHEMA IF NOT EXISTS openlup;
CREATE SCHEMA IF NOT EXISTS openlup_internal;

DO $$
DECLARE
    earlier text;
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'openlup') OR to_regclass('openlup.migrations') IS NOT NULL THEN
        RAISE 'a router needs a database without openlup in it' USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    IF EXISTS (
        SELECT FROM pg_namespace
        WHERE nspname IN ('openlup', 'openlup_internal') AND nspowner NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)
    ) THEN
        RAISE 'schemas openlup and openlup_internal must belong to a superuser' USING ERRCODE = 'insufficient_privilege';
    END IF;
    SELECT string_agg(oid::regprocedure::text, ', ') INTO earlier
    FROM pg_proc WHERE pronamespace IN ('openlup'::regnamespace, 'openlup_internal'::regnamespace);
    IF earlier IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || earlier;
    END IF;
END
$$;

-- This decides where every row lives, so it can never change. hashtext() makes no such promise.
CREATE FUNCTION openlup.shard_hash(subscription_id text) RETURNS integer LANGUAGE sql STABLE
RETURN ('x' || left(encode(sha256(convert_to(coalesce(subscription_id, ''), 'UTF8')), 'hex'), 7))::bit(28)::integer;
COMMENT ON FUNCTION openlup.shard_hash IS 'A subscription lives on the shard numbered this modulo the count of shards.';

{{copied}}

-- Limits are checked here, so that a batch which is past one reaches no shard. Every command gets this
-- transaction's clock unless it has its own, as on a single server. One with no id goes to a shard to be refused.
CREATE FUNCTION openlup_internal.parts(batch jsonb, OUT hashes integer[], OUT places integer[], OUT commands jsonb[])
LANGUAGE sql AS $$
    SELECT array_agg(openlup.shard_hash(c ->> 'subscription_id') ORDER BY n), array_agg(n::integer ORDER BY n),
           array_agg(CASE WHEN jsonb_typeof(c) = 'object' THEN jsonb_build_object('now', now()) || c ELSE c END ORDER BY n)
    FROM jsonb_array_elements(openlup_internal.screened(batch)::jsonb) WITH ORDINALITY e (c, n)
    HAVING count(*) > 0
$$;

{{routed}}

GRANT USAGE ON SCHEMA openlup, openlup_internal TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA openlup, openlup_internal TO PUBLIC;
COMMIT;

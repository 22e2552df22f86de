-- Privileges. PUBLIC has none; a role has one of three levels, each of which includes the one before.

CREATE FUNCTION openlup_internal.set_access(grantee regrole, level text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    rank integer := coalesce(array_position('{reader,application,admin}', level), 0);
    entry record;
    readable text := 'openlup.subscriptions, openlup.cycles, openlup.events, openlup.schedule_shifts, '
        'openlup.unapplied_payments, openlup.policies, openlup.outbox, openlup.migrations, {{views}}';
BEGIN
    EXECUTE format('REVOKE ALL ON openlup.access_levels, %s FROM %s', readable, grantee);
    FOR entry IN SELECT * FROM openlup_internal.entry_points() LOOP
        EXECUTE format(
            CASE WHEN array_position('{reader,application,admin}', entry.level) <= rank
                 THEN 'GRANT EXECUTE ON FUNCTION %s TO %s' ELSE 'REVOKE ALL ON FUNCTION %s FROM %s' END,
            entry.signature, grantee
        );
    END LOOP;
    IF rank = 0 THEN
        EXECUTE format('REVOKE ALL ON SCHEMA openlup, openlup_kernel FROM %s', grantee);
        RETURN;
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA openlup, openlup_kernel TO %s', grantee);
    EXECUTE format('GRANT SELECT (%I) ON openlup.access_levels TO %s', level, grantee);
    EXECUTE format('GRANT SELECT ON %s TO %s', readable, grantee);
    IF level = 'admin' THEN
        EXECUTE format(
            'GRANT UPDATE (status, next_cycle_at, client_ref, payment_method_ref, payment_method_kind) '
            'ON openlup.subscriptions TO %s', grantee
        );
    END IF;
END
$$;

-- Grants on functions go when the extension is dropped, and a new version brings new functions.
CREATE FUNCTION openlup_internal.restore_access() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM openlup_internal.set_access(holder.grantee::regrole, holder.level)
    FROM (
        SELECT DISTINCT ON (acl.grantee) acl.grantee, a.attname::text AS level
        FROM pg_attribute a, aclexplode(a.attacl) acl
        WHERE a.attrelid = 'openlup.access_levels'::regclass AND acl.grantee <> 0
        ORDER BY acl.grantee, a.attnum
    ) holder;
END
$$;

CREATE FUNCTION openlup.grant_access(role_name name, level text) RETURNS void LANGUAGE plpgsql {{entry}} AS $$
DECLARE
    grantee oid := (SELECT oid FROM pg_roles WHERE rolname = role_name AND NOT rolsuper);
BEGIN
    {{require_schema}}
    PERFORM openlup_internal.require(grantee IS NOT NULL, 'role_name must be a role that exists and is not a superuser');
    PERFORM openlup_internal.require(
        level IN ('reader', 'application', 'admin', 'none'), 'level must be reader, application, admin or none'
    );
    PERFORM openlup_internal.set_access(grantee::regrole, level);
END
$$;
COMMENT ON FUNCTION openlup.grant_access IS
    'Sets the level of an existing role: reader (audit), application (commands and the outbox), admin (also policies, '
    'erasure, pruning and guarded direct updates) or none.';

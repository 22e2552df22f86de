-- What is wrong with this deployment. Each query reads current trouble or a bounded sample, never the history.

CREATE TYPE openlup_internal.finding AS (problem text, subject text, detail text, fix text);

CREATE FUNCTION openlup_internal.schema_findings() RETURNS SETOF openlup_internal.finding LANGUAGE plpgsql STABLE AS $$
DECLARE
    hint text;
BEGIN
    BEGIN
        {{require_schema}}
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        RETURN NEXT ('schema_behind'::text, 'openlup'::text, SQLERRM, hint);
        RETURN;
    END;
    RETURN QUERY
    SELECT 'schema_behind', issue ->> 'subject',
           CASE issue ->> 'observation' WHEN 'version_mismatch' THEN 'the tables are at another revision than this one'
                                        ELSE 'it is missing' END,
           'Run: select openlup.migrate(); which puts back views. Restore anything else from a backup.'
    FROM jsonb_array_elements(openlup.check_readiness() -> 'issues') issue;
END
$$;

CREATE FUNCTION openlup_internal.guard_findings() RETURNS SETOF openlup_internal.finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT CASE WHEN t.oid IS NULL THEN 'guard_missing' ELSE 'guard_disabled' END, guard."table" || '.' || guard.name,
           'direct writes to ' || guard."table" || ' are not checked by ' || guard.name, 'Run: select openlup.migrate();'
    FROM jsonb_to_recordset(openlup_internal.manifest() -> 'guards') guard ("table" text, name text)
    LEFT JOIN pg_trigger t ON t.tgrelid = to_regclass(guard."table") AND t.tgname = guard.name
    -- A trigger that is enabled for replicas alone does not fire in ordinary sessions.
    WHERE t.oid IS NULL OR t.tgenabled NOT IN ('O', 'A');
END
$$;

CREATE FUNCTION openlup_internal.billing_findings(now timestamptz, late timestamptz)
RETURNS SETOF openlup_internal.finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'overdue_renewals', 'openlup.run_due', format('%s waiting, the first since %s', count(*), min(due_at)),
           'Start a worker (openlup worker), or schedule openlup.run_due() with pg_cron.'
    FROM openlup.subscriptions s WHERE due_at <= late AND request_key IS NULL AND NOT EXISTS (
        SELECT FROM openlup.set_aside WHERE subscription_id = s.subscription_id AND revision = s.revision OFFSET 0
    ) HAVING count(*) > 0
    UNION ALL
    SELECT 'unanswered_attempts', 'openlup.needs_attention',
           format('%s with no result, such as subscription %L', count(*), min(subscription_id)),
           'Ask the provider what became of each, then call record_payment_success or record_payment_failure.'
    FROM (
        SELECT subscription_id FROM openlup.subscriptions WHERE attention = 'unanswered_attempt'
        UNION ALL
        SELECT subscription_id FROM openlup.subscriptions
        WHERE due_at <= now AND request_answer_by <= now AND attention IS NULL
    ) unanswered HAVING count(*) > 0
    UNION ALL
    SELECT 'set_aside', 'openlup.needs_attention',
           format('%s that run_due could not renew, such as subscription %L', count(*), min(subscription_id)),
           'Repair what the detail in openlup.needs_attention names. run_due tries again every hour.'
    FROM openlup.set_aside a
    WHERE revision = (SELECT revision FROM openlup.subscriptions WHERE subscription_id = a.subscription_id) HAVING count(*) > 0
    UNION ALL
    SELECT 'unapplied_payments', 'openlup.unapplied_payments',
           format('%s unresolved, the first since %s', count(*), min(recorded_at)),
           'Refund or credit each, then call resolve_unapplied_payment.'
    FROM openlup.unapplied_payments WHERE resolved_at IS NULL HAVING count(*) > 0;
END
$$;

-- Since when an event has waited for a consumer. Null if it is waiting behind one that a consumer has seen.
CREATE FUNCTION openlup_internal.waiting_since(subscription text, event bigint, available timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT greatest(available, created_at, occurred_at) FROM openlup.events
        WHERE id = event AND NOT EXISTS (
            SELECT FROM openlup.outbox WHERE subscription_id = subscription AND event_id < event AND available_at > now()
        )
    );
END
$$;

CREATE FUNCTION openlup_internal.outbox_findings(now timestamptz, late timestamptz)
RETURNS SETOF openlup_internal.finding LANGUAGE plpgsql STABLE AS $$
DECLARE
    requested CONSTANT text := 'subscription.payment_requested';
    head record;
    kind text := '';
    since timestamptz;
BEGIN
    RETURN QUERY
    SELECT 'dead_letters', event_type COLLATE "default", format('%s, the first since %s', count(*), min(dead_at)),
           'Mend what last_error in openlup.dead_letters names, then run: select openlup.resend_dead_letters();'
    FROM openlup.dead_letters GROUP BY event_type;

    LOOP
        SELECT * INTO head FROM openlup.outbox WHERE event_type > kind AND available_at IS NOT NULL
        ORDER BY event_type, available_at, event_id LIMIT 1;
        EXIT WHEN NOT FOUND;
        kind := head.event_type;
        IF kind = requested THEN
            -- A request always needs a consumer, unless it has been answered some other way. Those that have may
            -- pile up at the front, so the sample is of the latest.
            SELECT min(openlup_internal.waiting_since(o.subscription_id, o.event_id, o.available_at)) INTO since
            FROM (
                SELECT * FROM openlup.outbox WHERE event_type = requested AND available_at <= late
                ORDER BY available_at DESC, event_id DESC LIMIT 1000
            ) o
            WHERE openlup_internal.is_offered(o.event_id);
        ELSE
            -- Any other type may have no consumer by design. It counts only if it had one, which a settled event
            -- shortly before shows, and only for a week, after which the consumer is taken to be retired.
            since := openlup_internal.waiting_since(head.subscription_id, head.event_id, head.available_at);
            CONTINUE WHEN since < now - interval '7 days' OR head.deliveries = 0 AND NOT EXISTS (
                SELECT FROM (SELECT * FROM openlup.events WHERE id < head.event_id ORDER BY id DESC LIMIT 1000) e
                WHERE e.event_type = kind
                  AND NOT EXISTS (SELECT FROM openlup.outbox WHERE subscription_id = e.subscription_id AND event_id = e.id OFFSET 0)
            );
        END IF;
        IF since <= late THEN
            RETURN NEXT (
                'outbox_not_drained'::text, kind, format('waiting for a consumer since %s', since),
                'Start a worker that handles this type, or more of them.'::text
            );
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION openlup.doctor(now timestamptz DEFAULT now())
RETURNS TABLE (problem text, subject text, detail text, fix text) LANGUAGE plpgsql STABLE {{engine reader}} AS $$
DECLARE
    late timestamptz;
    schema_is_behind boolean;
BEGIN
    PERFORM openlup_internal.require_instant(now, 'now');
    late := now - interval '15 minutes';
    RETURN QUERY SELECT * FROM openlup_internal.schema_findings();
    schema_is_behind := FOUND;
    IF to_regclass('openlup.{{marker}}') IS NOT NULL THEN
        RETURN QUERY SELECT * FROM openlup_internal.guard_findings();
    END IF;
    IF NOT schema_is_behind THEN
        RETURN QUERY SELECT * FROM openlup_internal.billing_findings(now, late);
        RETURN QUERY SELECT * FROM openlup_internal.outbox_findings(now, late);
    END IF;
END
$$;
COMMENT ON FUNCTION openlup.doctor IS
    'One row per problem, with its fix, and none when all is well: schema_behind, guard_missing, guard_disabled, '
    'overdue_renewals, unanswered_attempts, set_aside, unapplied_payments, dead_letters and outbox_not_drained. '
    'Work counts as late after 15 minutes. It writes nothing, and runs on a standby and before migrate().';

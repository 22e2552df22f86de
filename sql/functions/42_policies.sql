CREATE FUNCTION openlup_internal.check_policy(arguments text) RETURNS jsonb
IMMUTABLE {{python database.policies check_policy}};

CREATE FUNCTION openlup.save_policy(name text, settings jsonb) RETURNS jsonb LANGUAGE plpgsql {{entry admin}} AS $$
DECLARE
    result jsonb;
    notice interval;
    earlier_notice interval;
BEGIN
    {{require_schema}}
    PERFORM openlup_internal.require(
        pg_column_size(settings #> '{}') <= {{limit COMMAND_BYTES}} AND NOT openlup_internal.past_limits(settings),
        'settings must be a JSON object of at most {{limit COMMAND_BYTES}} bytes and {{limit JSON_DEPTH}} levels'
    );
    result := openlup_internal.check_policy(jsonb_build_object('name', name, 'settings', settings)::text);
    IF result -> 'ok' = 'false' THEN
        RETURN result;
    END IF;
    notice := (result #>> '{value,settings,notice_hours}')::integer * interval '1 hour';
    SELECT (p.settings ->> 'notice_hours')::integer * interval '1 hour' INTO earlier_notice
    FROM openlup.policies p WHERE p.name = save_policy.name FOR UPDATE;
    IF FOUND AND notice > coalesce(earlier_notice, '0') THEN
        -- A longer notice makes stored due times too late. Waking a subscription early is harmless: run_due works
        -- out again what it is waiting for.
        WITH affected AS MATERIALIZED (
            SELECT subscription_id FROM openlup.subscriptions
            WHERE policy = save_policy.name AND due_at > next_cycle_at - notice
            ORDER BY subscription_id FOR NO KEY UPDATE
        )
        UPDATE openlup.subscriptions s SET due_at = s.next_cycle_at - notice, revision = s.revision + 1
        FROM affected WHERE s.subscription_id = affected.subscription_id;
    END IF;
    INSERT INTO openlup.policies VALUES (save_policy.name, result #> '{value,settings}')
    ON CONFLICT ON CONSTRAINT policies_pkey DO UPDATE SET settings = excluded.settings, updated_at = now();
    RETURN result;
END
$$;
COMMENT ON FUNCTION openlup.save_policy IS
    'Checks a named policy and saves it. Cycles that are already open keep the settings that they opened under.';

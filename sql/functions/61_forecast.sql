CREATE FUNCTION openlup_internal.forecast_schedules(period text, schedules text[]) RETURNS jsonb
IMMUTABLE {{python database.forecast of_schedules}};

-- Arrays of [day, variant, renewals, units], for a run of subscriptions at a time so that memory stays flat.
CREATE FUNCTION openlup_internal.forecast_parts(period text, to_at timestamptz) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    last_id text := '';
    schedules text[];
    ids text[];
    places tid[];
BEGIN
    WHILE last_id IS NOT NULL LOOP
        SELECT max(subscription_id),
               array_agg(ARRAY[
                   coalesce(template ->> 'cadence_days', template ->> 'cadence'), template ->> 'lines',
                   next_cycle_at::text, anchor::text, timezone
               ]) FILTER (WHERE in_period AND plain),
               array_agg(subscription_id) FILTER (WHERE in_period AND NOT plain),
               array_agg(ctid) FILTER (WHERE in_period AND NOT plain)
        INTO last_id, schedules, ids, places
        FROM (
            SELECT ctid, *, ended_at IS NULL AND next_cycle_at < to_at AS in_period,
                   -- The engine is waiting for the renewal's date, and for nothing else.
                   coalesce(due_at = next_cycle_at, false) AND num_nonnulls(open_cycle_number, arrangements, policy) = 0 AS plain
            FROM openlup.subscriptions WHERE subscription_id > last_id ORDER BY subscription_id LIMIT 10000
        ) run;
        RETURN NEXT openlup_internal.forecast_schedules(period, coalesce(schedules, '{}'));
        FOR start IN 1..coalesce(cardinality(ids), 0) BY 1000 LOOP
            RETURN NEXT (openlup_internal.load_and_decide(
                'forecast', period, now(), places[start:start + 999], openlup_internal.whole_accounts(ids[start:start + 999])
            )).results;
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION openlup.forecast(
    from_at timestamptz, to_at timestamptz, timezone text DEFAULT 'UTC', now timestamptz DEFAULT now()
) RETURNS TABLE (day date, variant_id text, renewals bigint, units bigint) LANGUAGE plpgsql STABLE {{engine reader}} AS $$
BEGIN
    {{require_schema}}
    PERFORM openlup_internal.require_instant(from_at, 'from_at'), openlup_internal.require_instant(to_at, 'to_at'),
            openlup_internal.require_instant(now, 'now');
    now := least(now, from_at);
    PERFORM openlup_internal.require(
        to_at BETWEEN from_at AND now + interval '20 years', 'to_at must be after from_at, and at most 20 years ahead'
    );
    RETURN QUERY
    SELECT (total ->> 0)::date, total ->> 1, sum((total -> 2)::bigint)::bigint, sum((total -> 3)::bigint)::bigint
    FROM openlup_internal.forecast_parts(jsonb_build_array(from_at, to_at, now, timezone)::text, to_at) part,
         jsonb_array_elements(part) total
    GROUP BY 1, 2 ORDER BY 1, 2;
END
$$;
COMMENT ON FUNCTION openlup.forecast IS
    'Renewals and units per variant and day, from from_at and before to_at, if each is paid when it is requested. Days are '
    'those of timezone. It allows for timed pauses, cancellations, completions and one-time lines.';

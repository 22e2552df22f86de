-- Why a date moved, and whether the record can be trusted. All of it is read-only, and works on a standby.

CREATE FUNCTION openlup_internal.explain(subscription_id text) RETURNS TABLE (
    step integer, occurred_at timestamptz, cause text, previous_next_cycle_at timestamptz, next_cycle_at timestamptz,
    explanation text, clamped boolean, actor text, reason text
) STABLE {{python database.audit explain}};

CREATE FUNCTION openlup.explain_schedule(subscription_id text) RETURNS TABLE (
    step integer, occurred_at timestamptz, cause text, previous_next_cycle_at timestamptz, next_cycle_at timestamptz,
    explanation text, clamped boolean, actor text, reason text
) LANGUAGE plpgsql STABLE {{engine reader}} AS $$
BEGIN
    {{require_schema}}
    PERFORM openlup_internal.require(
        EXISTS (SELECT FROM openlup.subscriptions s WHERE s.subscription_id = explain_schedule.subscription_id),
        'there is no subscription ' || quote_nullable(left(subscription_id, {{limit SUBSCRIPTION_ID_CHARACTERS}}))
    );
    RETURN QUERY SELECT * FROM openlup_internal.explain(subscription_id);
END
$$;
COMMENT ON FUNCTION openlup.explain_schedule IS
    'The story of a subscription''s dates, a row a step from its creation, with the arithmetic in plain words.';

CREATE FUNCTION openlup.schedule_as_of(subscription_id text, instant timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE {{engine reader}} AS $$
BEGIN
    {{require_schema}}
    RETURN coalesce(
        (SELECT next_cycle_at FROM openlup.schedule_shifts s
         WHERE s.subscription_id = schedule_as_of.subscription_id AND occurred_at <= instant
         ORDER BY shift_number DESC LIMIT 1),
        (SELECT first_cycle_at FROM openlup.subscriptions s
         WHERE s.subscription_id = schedule_as_of.subscription_id AND created_at <= instant)
    );
END
$$;
COMMENT ON FUNCTION openlup.schedule_as_of IS
    'What next_cycle_at was at an instant, by the clocks of the commands; null if the subscription did not exist then.';

CREATE FUNCTION openlup_internal.verify()
RETURNS TABLE (subscription_id text, shift_number integer, problem text, detail text)
STABLE {{python database.audit verify}};

CREATE FUNCTION openlup.verify_schedules()
RETURNS TABLE (subscription_id text, shift_number integer, problem text, detail text)
LANGUAGE plpgsql STABLE {{engine reader}} AS $$
BEGIN
    {{require_schema}}
    RETURN QUERY SELECT * FROM openlup_internal.verify();
END
$$;
COMMENT ON FUNCTION openlup.verify_schedules IS
    'Recomputes every recorded shift from its inputs, and checks each chain against its subscription. Returns a row per '
    'discrepancy, so none when the book is right.';

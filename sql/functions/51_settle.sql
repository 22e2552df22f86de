-- What becomes of a claimed event.

-- Locks the outbox rows of these events: all of them, or those leased under a token. Asking events for the type
-- keeps a plan made on small tables from reading the whole of events_by_subscription in place of the primary key.
CREATE FUNCTION openlup_internal.lock_queued(event_ids bigint[], token uuid) RETURNS TABLE (place tid, event_id bigint)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT o.* FROM (SELECT subscription_id, id, event_type FROM openlup.events WHERE id = ANY (event_ids) OFFSET 0) e,
    LATERAL (
        SELECT q.ctid, q.event_id FROM openlup.outbox q
        WHERE (q.subscription_id, q.event_id, q.event_type) = (e.subscription_id, e.id, e.event_type)
          AND (token IS NULL OR q.lease_token = token)
        FOR UPDATE
    ) o;
END
$$;

CREATE FUNCTION openlup.settle_events(
    lease_token uuid, event_ids bigint[], outcome text DEFAULT 'processed', error text DEFAULT NULL,
    delay interval DEFAULT NULL
) RETURNS bigint[] LANGUAGE plpgsql {{engine application}} AS $$
#variable_conflict use_column
DECLARE
    token uuid := lease_token;
    places tid[];
    settled bigint[];
    gone bigint[];
BEGIN
    {{require_schema}}
    IF (token IS NOT NULL AND cardinality(event_ids) <= {{limit BATCH_COMMANDS}}
        AND outcome IN ('processed', 'retry', 'discard', 'snooze')
        AND coalesce(delay BETWEEN '0' AND '366 days', outcome <> 'snooze')) IS NOT TRUE
    THEN
        RAISE 'settle_events needs a lease_token, up to {{limit BATCH_COMMANDS}} event_ids, an outcome of processed, retry, discard or snooze, and for a snooze a delay of up to a year'
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    SELECT array_agg(place), array_agg(event_id) INTO places, settled FROM openlup_internal.lock_queued(event_ids, token);

    IF outcome IN ('processed', 'discard') THEN
        DELETE FROM openlup.outbox WHERE ctid = ANY (places);
        gone := settled;
    ELSIF outcome = 'snooze' THEN
        UPDATE openlup.outbox
        SET available_at = clock_timestamp() + delay, lease_token = NULL, deliveries = deliveries - 1, last_delivery = false
        WHERE ctid = ANY (places);
    ELSE
        -- The wait doubles from 5 seconds up to an hour. Jitter takes off up to half, so that events which failed
        -- together don't return together.
        WITH failed AS (
            UPDATE openlup.outbox
            SET available_at = CASE WHEN NOT last_delivery THEN clock_timestamp() + coalesce(
                    delay, least(5 * 2 ^ least(deliveries - 1, 10), 3600) * (1 - random() / 2) * interval '1 second'
                ) END,
                dead_at = CASE WHEN last_delivery THEN clock_timestamp() END,
                lease_token = NULL, waits_for = NULL, last_error = left(error, {{limit FREE_TEXT_CHARACTERS}})
            WHERE ctid = ANY (places)
            RETURNING event_id, dead_at
        )
        SELECT array_agg(event_id) INTO gone FROM failed WHERE dead_at IS NOT NULL;
    END IF;
    IF gone IS NOT NULL THEN
        -- Unlike a claim, this may wait. A claim can hold a lock on a parked event that it then does nothing with.
        PERFORM FROM openlup.outbox WHERE waits_for = ANY (gone) FOR NO KEY UPDATE;
        IF FOUND THEN
            PERFORM openlup_internal.unpark_after(gone);
        END IF;
    END IF;
    RETURN coalesce(settled, '{}');
END
$$;
COMMENT ON FUNCTION openlup.settle_events IS
    'Settles claimed events as processed, discard, retry (after delay, or a back-off; a dead letter after the last '
    'delivery) or snooze (after delay, using no delivery). Returns the ids settled: none with a stale token.';

CREATE FUNCTION openlup.resend_dead_letters(event_ids bigint[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql {{engine application}} AS $$
DECLARE
    places tid[];
    resent bigint;
BEGIN
    {{require_schema}}
    places := ARRAY(
        SELECT place FROM openlup_internal.lock_queued(
            ARRAY(SELECT event_id FROM openlup.dead_letters WHERE event_ids IS NULL OR event_id = ANY (event_ids)), NULL
        )
    );
    UPDATE openlup.outbox SET available_at = now(), dead_at = NULL, deliveries = 0, last_delivery = false
    WHERE ctid = ANY (places) AND dead_at IS NOT NULL;
    GET DIAGNOSTICS resent = ROW_COUNT;
    IF resent > 0 THEN
        PERFORM openlup_internal.wake_consumers();
    END IF;
    RETURN resent;
END
$$;
COMMENT ON FUNCTION openlup.resend_dead_letters IS
    'Puts the given dead letters, or all of them, back in the queue with a fresh count of deliveries. Returns how many.';

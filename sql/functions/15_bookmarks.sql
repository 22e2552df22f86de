-- While any transaction holds a snapshot, as pg_dump does, PostgreSQL keeps the index entries of finished work at the
-- head of a queue, and every look would step over all of them. So a connection whose look was slow notes where the
-- queue began, and starts from there for ten times as long as that look took.
--
-- A bookmark decides only where to look first: a look that comes up short starts again from the beginning. That is why
-- it can live in a setting, which anyone can change and a pooler can hand to another client.

CREATE FUNCTION openlup_internal.bookmark(setting text, queue text) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    mark text[] := nullif(current_setting(setting, true), '')::text[];
BEGIN
    RETURN CASE WHEN mark[1] = queue AND mark[3]::timestamptz > clock_timestamp() THEN mark[2]::timestamptz END;
END
$$;

CREATE FUNCTION openlup_internal.move_bookmark(
    setting text, queue text, head timestamptz, look_began timestamptz, rows_wanted integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    taken interval := clock_timestamp() - look_began;
    lapses timestamptz;
BEGIN
    IF openlup_internal.bookmark(setting, queue) IS NOT NULL THEN
        lapses := (current_setting(setting)::text[])[3]::timestamptz;
    ELSIF taken > interval '2 milliseconds' + rows_wanted * interval '20 microseconds' THEN
        lapses := clock_timestamp() + 10 * taken;
    END IF;
    IF head IS NOT NULL AND lapses IS NOT NULL THEN
        PERFORM set_config(setting, ARRAY[queue, head::text, lapses::text]::text, false);
    END IF;
END
$$;

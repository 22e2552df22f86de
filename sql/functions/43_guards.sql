-- The functions behind sql/schema/guards.sql.

CREATE FUNCTION openlup.subscription_guard_status_transition() RETURNS trigger
{{entry admin}} {{python_trigger database.guards status_transition}};
COMMENT ON FUNCTION openlup.subscription_guard_status_transition IS
    'A row trigger that refuses a status change outside the matrix, with SQLSTATE 22023. On a table of your own, its '
    'arguments are the status column and then any edges of your own, such as ''pending_activation>active''.';

CREATE FUNCTION openlup_internal.refuse() RETURNS trigger {{entry}} {{python_trigger database.guards refuse}};

CREATE FUNCTION openlup_internal.guard_direct_write() RETURNS trigger
{{engine}} {{python_trigger database.guards direct_write}};

-- The UPDATE holds the row's lock already, so this joins the write path at its second step.
CREATE FUNCTION openlup_internal.adopt_direct_write(id text, before text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    places tid[];
BEGIN
    {{require_schema}}
    places := ARRAY(SELECT ctid FROM openlup.subscriptions WHERE subscription_id = id);
    RETURN openlup_internal.write(
        openlup_internal.load_and_decide('adopt', before, now(), places, openlup_internal.whole_accounts(ARRAY[id]))
    );
END
$$;

-- Ordinary tables, so that dumps restore them whole and DROP EXTENSION can't take them. No column has a type of
-- the extension's. Each row belongs to one subscription and nothing relates two, so the data can be sharded.
-- There are no foreign keys: every write holds the subscription's lock, and the guards refuse deletes.
-- Ids use the "C" collation, which is fast and does not change with the operating system.

CREATE TABLE openlup.subscriptions (
    subscription_id text COLLATE "C" PRIMARY KEY,
    client_ref text COLLATE "C" NOT NULL,
    status text NOT NULL,
    next_cycle_at timestamptz NOT NULL
        CONSTRAINT next_cycle_at_in_range CHECK (next_cycle_at <@ '[1900-01-01 00:00Z,9999-01-01 00:00Z)'::tstzrange),
    template jsonb NOT NULL,
    template_version integer NOT NULL,
    pricing_snapshot jsonb NOT NULL,
    payment_method_ref text,
    payment_method_kind text,
    timezone text NOT NULL,
    anchor timestamp,
    policy text,
    paused_by text,
    ended_at timestamptz,
    end_reason text,
    last_cycle_number integer NOT NULL,
    paid_cycle_count integer NOT NULL,
    open_cycle_number integer,
    arrangements jsonb,
    request_cycle_number integer,
    request_key text,
    request_answer_by timestamptz,
    request_claimed boolean NOT NULL,
    request_delivery text,
    due_at timestamptz,
    attention text,
    shift_count integer NOT NULL,
    event_count integer NOT NULL,
    revision bigint NOT NULL DEFAULT 0,
    first_cycle_at timestamptz NOT NULL,
    origin_digest text,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    erased_at timestamptz
) WITH (fillfactor = 85);
CREATE INDEX subscriptions_due ON openlup.subscriptions (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX subscriptions_needing_attention ON openlup.subscriptions (attention) WHERE attention IS NOT NULL;
CREATE INDEX subscriptions_by_client ON openlup.subscriptions (client_ref);
COMMENT ON TABLE openlup.subscriptions IS 'One row per subscription: where it stands now.';
COMMENT ON COLUMN openlup.subscriptions.next_cycle_at IS 'The date of the open cycle, or else of the next one.';
COMMENT ON COLUMN openlup.subscriptions.anchor IS 'The local time that a calendar cadence counts from.';
COMMENT ON COLUMN openlup.subscriptions.policy IS 'The name of a saved policy; null for the default.';
COMMENT ON COLUMN openlup.subscriptions.paused_by IS 'owner or dunning. A payment lifts only a dunning pause.';
COMMENT ON COLUMN openlup.subscriptions.arrangements IS 'What is set to happen later, by the command that set it.';
COMMENT ON COLUMN openlup.subscriptions.request_key IS 'The key of the payment request that has no answer yet.';
COMMENT ON COLUMN openlup.subscriptions.request_delivery IS 'Whether the outbox is to offer that request or hold it.';
COMMENT ON COLUMN openlup.subscriptions.due_at IS 'When run_due next has something to do here.';
COMMENT ON COLUMN openlup.subscriptions.revision IS 'Raised by every write of the engine''s, and by no other.';

CREATE TABLE openlup.cycles (
    subscription_id text COLLATE "C" NOT NULL,
    cycle_number integer NOT NULL,
    status text NOT NULL,
    scheduled_at timestamptz NOT NULL,
    paid_at timestamptz,
    payment_ref text COLLATE "C",
    shifted_by_days integer,
    clamped boolean,
    template_version integer NOT NULL,
    template_snapshot jsonb NOT NULL,
    pricing_snapshot jsonb NOT NULL,
    policy jsonb,
    payment_method_ref text,
    attempt integer NOT NULL,
    attempt_is_manual boolean NOT NULL,
    failed_attempt integer NOT NULL,
    retry_attempt integer NOT NULL,
    next_retry_at timestamptz,
    extra_try_at timestamptz,
    last_failed_at timestamptz,
    failure_reason text,
    declined_method_ref text,
    revision integer NOT NULL DEFAULT 0,
    PRIMARY KEY (subscription_id, cycle_number)
);
CREATE UNIQUE INDEX cycles_one_open ON openlup.cycles (subscription_id)
    WHERE status <> ALL ('{cancelled,paid,skipped}');
CREATE UNIQUE INDEX cycles_by_payment_ref ON openlup.cycles (subscription_id, payment_ref)
    WHERE payment_ref IS NOT NULL;
COMMENT ON TABLE openlup.cycles IS 'One row per billing cycle, with the contents, price and policy that it opened under.';
COMMENT ON COLUMN openlup.cycles.attempt IS 'The number of the latest payment request, manual ones included.';
COMMENT ON COLUMN openlup.cycles.retry_attempt IS 'How many rungs of the ladder have been used.';

CREATE TABLE openlup.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    occurred_at timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    cycle_number integer,
    subscription_id text COLLATE "C" NOT NULL,
    event_type text COLLATE "C" NOT NULL,
    idempotency_key text NOT NULL,
    payload jsonb NOT NULL
);
CREATE INDEX events_by_subscription ON openlup.events (subscription_id, id);
COMMENT ON TABLE openlup.events IS 'What happened. Within one subscription, id gives the order.';

CREATE TABLE openlup.schedule_shifts (
    subscription_id text COLLATE "C" NOT NULL,
    shift_number integer NOT NULL,
    cause text NOT NULL,
    rule text NOT NULL,
    previous_next_cycle_at timestamptz NOT NULL,
    next_cycle_at timestamptz NOT NULL,
    occurred_at timestamptz NOT NULL,
    actor text NOT NULL,
    reason text,
    cadence_days integer,
    basis jsonb,
    cycle_number integer,
    based_on_scheduled_at timestamptz,
    based_on_paid_at timestamptz,
    shifted_by_days integer,
    clamped boolean NOT NULL,
    seal text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subscription_id, shift_number)
);
COMMENT ON TABLE openlup.schedule_shifts IS 'The audit trail: every move of next_cycle_at, with its inputs. Append only.';
COMMENT ON COLUMN openlup.schedule_shifts.occurred_at IS 'The command''s clock. created_at is the server''s.';
COMMENT ON COLUMN openlup.schedule_shifts.shifted_by_days IS 'For a payment, the late days that were added.';
COMMENT ON COLUMN openlup.schedule_shifts.clamped IS 'The payment left the date alone, as it was no earlier than the computed one.';

CREATE TABLE openlup.unapplied_payments (
    subscription_id text COLLATE "C" NOT NULL,
    id integer NOT NULL,
    cycle_number integer NOT NULL,
    payment_ref text,
    paid_at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    code text NOT NULL,
    blocks_renewal boolean NOT NULL,
    resolved_at timestamptz,
    note text,
    PRIMARY KEY (subscription_id, id)
);
CREATE INDEX unapplied_payments_unresolved ON openlup.unapplied_payments (recorded_at) WHERE resolved_at IS NULL;
COMMENT ON TABLE openlup.unapplied_payments IS 'Money that arrived for no open cycle. id counts within a subscription.';

CREATE TABLE openlup.receipts (
    subscription_id text COLLATE "C" NOT NULL,
    key_digest text COLLATE "C" NOT NULL,
    arguments_digest text,
    result jsonb,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subscription_id, key_digest)
);
CREATE INDEX receipts_prunable ON openlup.receipts (created_at) WHERE result IS NOT NULL;
COMMENT ON TABLE openlup.receipts IS 'Internal. Idempotency keys that have been used, as digests, with their results.';

CREATE TABLE openlup.known_ids (subscription_id text COLLATE "C" PRIMARY KEY);
COMMENT ON TABLE openlup.known_ids IS 'Internal. What is locked in place of a subscription that does not exist yet.';

-- Apart from subscriptions, since the fault may be that its row can't be updated.
CREATE TABLE openlup.set_aside (
    subscription_id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    retry_at timestamptz NOT NULL,
    detail text NOT NULL
);
COMMENT ON TABLE openlup.set_aside IS 'Internal. What run_due failed on. A row lapses when the subscription''s revision moves.';

CREATE TABLE openlup.policies (
    name text PRIMARY KEY,
    settings jsonb NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE openlup.policies IS 'Named policies. Write them with save_policy.';

CREATE TABLE openlup.outbox (
    event_id bigint NOT NULL,
    available_at timestamptz DEFAULT now(),
    deliveries integer NOT NULL DEFAULT 0,
    last_delivery boolean NOT NULL DEFAULT false,
    subscription_id text COLLATE "C" NOT NULL,
    event_type text COLLATE "C" NOT NULL,
    lease_token uuid,
    waits_for bigint,
    dead_at timestamptz,
    last_error text,
    -- The type is in the key so that looking for a subscription's first event of some types reads no heap page.
    PRIMARY KEY (subscription_id, event_id, event_type)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX outbox_available ON openlup.outbox (event_type, available_at, event_id) WHERE available_at IS NOT NULL;
CREATE INDEX outbox_waiting ON openlup.outbox (waits_for) WHERE waits_for IS NOT NULL;
CREATE INDEX outbox_dead ON openlup.outbox (event_id) WHERE dead_at IS NOT NULL;
COMMENT ON TABLE openlup.outbox IS 'Events that are not settled yet. available_at is null for a dead letter or a held request.';

CREATE UNLOGGED SEQUENCE openlup.outbox_doorbell MINVALUE 0 START 0;
COMMENT ON SEQUENCE openlup.outbox_doorbell IS 'Internal. 1 while a consumer is waiting to be notified.';

-- A role's level is its privilege on a column here, so that it follows renames, drops and dumps as grants do.
CREATE TABLE openlup.access_levels (reader boolean, application boolean, admin boolean);
COMMENT ON TABLE openlup.access_levels IS 'Internal, and empty. Its column privileges record each role''s level.';

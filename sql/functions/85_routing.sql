CREATE FUNCTION openlup.routing_script() RETURNS text LANGUAGE plpgsql IMMUTABLE {{entry reader}} AS $$
BEGIN
    RETURN openlup_internal.routing_script();
END
$$;
COMMENT ON FUNCTION openlup.routing_script IS
    'The SQL that makes another database a PL/Proxy router, which sends each command to the shard of its subscription.';

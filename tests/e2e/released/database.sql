SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA streamling;
CREATE FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
  me bigint := pg_current_xact_id()::text::bigint;
  changed text[];
  first_id bigint;
  last_id bigint;
BEGIN
  IF to_regclass('"streamling"."_penstock_changes_b8f8fbe9cad8bb6a"') IS NULL OR NOT EXISTS (
      SELECT FROM pg_attribute WHERE attrelid = TG_RELID AND attname = 'value') THEN
    RETURN NULL;
  ELSIF TG_OP = 'INSERT' THEN
    changed := ARRAY(SELECT (t."value"::text COLLATE "C") FROM new_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL LIMIT 50000 + 1);
  ELSIF TG_OP = 'DELETE' THEN
    changed := ARRAY(SELECT (t."value"::text COLLATE "C") FROM old_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL LIMIT 50000 + 1);
  ELSIF TG_OP = 'UPDATE' THEN
    changed := ARRAY((SELECT (t."value"::text COLLATE "C") FROM old_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL EXCEPT SELECT (t."value"::text COLLATE "C") FROM new_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL) UNION ALL (SELECT (t."value"::text COLLATE "C") FROM new_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL EXCEPT SELECT (t."value"::text COLLATE "C") FROM old_rows AS t WHERE (t."value"::text COLLATE "C") IS NOT NULL) LIMIT 50000 + 1);
  END IF;
  IF changed IS NULL OR cardinality(changed) > 50000 THEN
    INSERT INTO "streamling"."_penstock_changes_b8f8fbe9cad8bb6a" (xid, lost_from, lost_through) VALUES (me, me, me)
    RETURNING id, id INTO first_id, last_id;
  ELSE
    WITH noted AS (INSERT INTO "streamling"."_penstock_changes_b8f8fbe9cad8bb6a" (xid, key) SELECT me, unnest(changed) RETURNING id)
    SELECT min(id), max(id) INTO first_id, last_id FROM noted;
  END IF;
  IF last_id > 100000 AND last_id / 20000 > (first_id - 1) / 20000 THEN
    BEGIN
      WITH pruned AS (
        DELETE FROM "streamling"."_penstock_changes_b8f8fbe9cad8bb6a" WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM "streamling"."_penstock_changes_b8f8fbe9cad8bb6a" WHERE id <= last_id - 100000 FOR UPDATE SKIP LOCKED))
        RETURNING xid)
      INSERT INTO "streamling"."_penstock_changes_b8f8fbe9cad8bb6a" (xid, lost_from, lost_through)
      SELECT me, min(xid), max(xid) FROM pruned HAVING count(*) > 0;
    EXCEPTION WHEN serialization_failure THEN
      NULL;
    END;
  END IF;
  RETURN NULL;
END$$;
CREATE TABLE public._penstock_dead_letters (
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    source text NOT NULL,
    unit bigint NOT NULL,
    unit_index bigint NOT NULL,
    sqlstate text NOT NULL,
    reason text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    format_version integer DEFAULT 1 NOT NULL,
    sink_id bigint NOT NULL,
    route bigint NOT NULL,
    number bigint NOT NULL
);
CREATE TABLE public._penstock_journal (
    sink_id bigint NOT NULL,
    route bigint NOT NULL,
    step bigint NOT NULL,
    number bigint NOT NULL,
    unit bigint NOT NULL,
    unit_index bigint NOT NULL,
    format_version integer DEFAULT 1 NOT NULL,
    deletes boolean DEFAULT false NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    row_key jsonb,
    old_row jsonb,
    new_row jsonb,
    written jsonb,
    row_table oid,
    row_address tid
);
CREATE TABLE public._penstock_positions (
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    shard text DEFAULT ''::text NOT NULL,
    writer integer NOT NULL,
    format_version integer NOT NULL,
    sink_id bigint NOT NULL,
    target_oid regclass NOT NULL,
    epoch bigint NOT NULL,
    copy_id bigint NOT NULL,
    sequence bigint NOT NULL,
    writer_count integer NOT NULL,
    routing_version integer NOT NULL,
    routing_key text NOT NULL,
    conflict_rule text NOT NULL,
    definitions jsonb NOT NULL,
    origin jsonb NOT NULL,
    checkpoint jsonb NOT NULL,
    undo_floor jsonb NOT NULL,
    wrote_rows boolean NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public._penstock_tables (
    table_name text NOT NULL,
    format_version integer NOT NULL,
    table_oid regclass NOT NULL,
    purpose text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.even (
    id text
);
CREATE TABLE public.firsts (
    id text
);
CREATE TABLE public.keyless (
    id text,
    slot bigint
);
CREATE TABLE public.newest (
    id text,
    slot bigint NOT NULL
);
CREATE TABLE public.picky (
    id text,
    odd text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rows (
    id bigint,
    note text
);
CREATE TABLE streamling._penstock_changes_b8f8fbe9cad8bb6a (
    id bigint NOT NULL,
    xid bigint NOT NULL,
    key text,
    lost_from bigint,
    lost_through bigint
);
ALTER TABLE ONLY streamling._penstock_changes_b8f8fbe9cad8bb6a REPLICA IDENTITY FULL;
COMMENT ON TABLE streamling._penstock_changes_b8f8fbe9cad8bb6a IS 'Changed keys of "streamling"."watched"; `penstock table remove-triggers` drops this';
ALTER TABLE streamling._penstock_changes_b8f8fbe9cad8bb6a ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME streamling._penstock_changes_b8f8fbe9cad8bb6a_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE streamling._penstock_ledger (
    population integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    unit bigint NOT NULL,
    index bigint NOT NULL,
    was_there boolean NOT NULL,
    added_at timestamp with time zone
);
CREATE TABLE streamling._penstock_populations (
    id integer NOT NULL,
    target text NOT NULL,
    pipeline text NOT NULL,
    source text NOT NULL,
    format_version integer NOT NULL,
    target_oid regclass NOT NULL,
    epoch bigint NOT NULL,
    commits bigint DEFAULT 0 NOT NULL,
    progress jsonb,
    settled_unit bigint DEFAULT '-1'::integer NOT NULL,
    settled_index bigint DEFAULT 0 NOT NULL,
    sweep_after bigint DEFAULT 0 NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE streamling._penstock_populations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME streamling._penstock_populations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE streamling._penstock_tables (
    table_name text NOT NULL,
    format_version integer NOT NULL,
    table_oid regclass NOT NULL,
    purpose text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE streamling.tokens (
    value text NOT NULL COLLATE pg_catalog."C",
    updated_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE streamling.watched (
    value text NOT NULL COLLATE pg_catalog."C",
    updated_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 2, 0, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 7);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 2, 1, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 8);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 4, 0, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 9);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 4, 1, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 10);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 6, 0, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 11);
INSERT INTO public._penstock_dead_letters VALUES ('test', 'picky', 'picky', 'chain', 6, 1, '23000', 'the key column ''odd'' is NULL', '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1", "odd": null, "_gs_op": "i"}', '2026-12-31 19:33:33.259409+00', 1, 1798745613019378, 3035363399148876723, 12);
INSERT INTO public._penstock_journal VALUES (1798745612999130, 1719861150632230039, 0, 1, 1, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1", "slot": "1"}', NULL, 16543, '(0,1)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 1719861150632230039, 0, 2, 1, 2, 1, false, 'chain', NULL, NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2", "slot": "1"}', NULL, 16543, '(0,2)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 1171889378490282273, 0, 3, 2, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0", "slot": "2"}', NULL, 16543, '(0,3)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 1171889378490282273, 0, 4, 2, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1", "slot": "2"}', NULL, 16543, '(0,4)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 2794782725619980094, 0, 5, 3, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0", "slot": "0"}', NULL, 16543, '(0,5)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 2794782725619980094, 0, 6, 3, 2, 1, false, 'chain', NULL, NULL, '{"id": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2", "slot": "0"}', NULL, 16543, '(0,6)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 7282624635721431228, 0, 7, 4, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0", "slot": "1"}', NULL, 16543, '(0,7)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 7282624635721431228, 0, 8, 4, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1", "slot": "1"}', NULL, 16543, '(0,8)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 5116639847818548166, 0, 9, 5, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0", "slot": "2"}', NULL, 16543, '(0,9)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 5116639847818548166, 0, 10, 5, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1", "slot": "2"}', NULL, 16543, '(0,10)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 3876655817183835037, 0, 11, 6, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0", "slot": "0"}', NULL, 16543, '(0,11)');
INSERT INTO public._penstock_journal VALUES (1798745612999130, 3876655817183835037, 0, 12, 6, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1", "slot": "0"}', NULL, 16543, '(0,12)');
INSERT INTO public._penstock_journal VALUES (1798745613019378, 3968063207416094437, 0, 1, 1, 1, 1, false, 'chain', '{"odd": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613019378, 2553594953918021736, 1, 2, 1, 2, 1, false, 'chain', '{"odd": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613019378, 447051061697747028, 2, 3, 3, 0, 1, false, 'chain', '{"odd": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613019378, 1262144706355043048, 2, 4, 3, 2, 1, false, 'chain', '{"odd": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 1232002085633537260, 0, 1, 1, 1, 1, false, 'chain', '{"slot": "1"}', NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1", "slot": "1"}', NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 1232002085633537260, 0, 2, 1, 2, 1, false, 'chain', '{"slot": "1"}', NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2", "slot": "1"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 988459047871977440, 0, 3, 2, 0, 1, false, 'chain', '{"slot": "2"}', NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0", "slot": "2"}', NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 988459047871977440, 0, 4, 2, 1, 1, false, 'chain', '{"slot": "2"}', NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1", "slot": "2"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 3021943300330803142, 0, 5, 3, 0, 1, false, 'chain', '{"slot": "0"}', NULL, '{"id": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0", "slot": "0"}', NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 3021943300330803142, 0, 6, 3, 2, 1, false, 'chain', '{"slot": "0"}', NULL, '{"id": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2", "slot": "0"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 1232002085633537260, 0, 7, 4, 0, 1, false, 'chain', '{"slot": "1"}', NULL, '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0", "slot": "1"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 1232002085633537260, 0, 8, 4, 1, 1, false, 'chain', '{"slot": "1"}', NULL, NULL, '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 988459047871977440, 0, 9, 5, 0, 1, false, 'chain', '{"slot": "2"}', NULL, '{"id": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0", "slot": "2"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 988459047871977440, 0, 10, 5, 1, 1, false, 'chain', '{"slot": "2"}', NULL, NULL, '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 3021943300330803142, 0, 11, 6, 0, 1, false, 'chain', '{"slot": "0"}', NULL, '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0", "slot": "0"}', '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745612982856, 3021943300330803142, 0, 12, 6, 1, 1, false, 'chain', '{"slot": "0"}', NULL, NULL, '["id", "slot"]', NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613019378, 2894158166305106857, 4, 5, 5, 0, 1, false, 'chain', '{"odd": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613019378, 7252592409310951862, 5, 6, 5, 1, 1, false, 'chain', '{"odd": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public._penstock_journal VALUES (1798745613050703, 1719861150632230039, 0, 1, 1, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1"}', NULL, 16584, '(0,1)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 1719861150632230039, 0, 2, 1, 2, 1, false, 'chain', NULL, NULL, '{"id": "log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2"}', NULL, 16584, '(0,2)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 1171889378490282273, 0, 3, 2, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0"}', NULL, 16584, '(0,3)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 1171889378490282273, 0, 4, 2, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1"}', NULL, 16584, '(0,4)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 2794782725619980094, 0, 5, 3, 2, 1, false, 'chain', NULL, NULL, '{"id": "log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2"}', NULL, 16584, '(0,5)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 5116639847818548166, 0, 6, 5, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0"}', NULL, 16584, '(0,6)');
INSERT INTO public._penstock_journal VALUES (1798745613050703, 5116639847818548166, 0, 7, 5, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1"}', NULL, 16584, '(0,7)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 1171889378490282273, 0, 1, 2, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0"}', NULL, 16579, '(0,1)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 1171889378490282273, 0, 2, 2, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1"}', NULL, 16579, '(0,2)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 7282624635721431228, 0, 3, 4, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0"}', NULL, 16579, '(0,3)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 7282624635721431228, 0, 4, 4, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1"}', NULL, 16579, '(0,4)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 3876655817183835037, 0, 5, 6, 0, 1, false, 'chain', NULL, NULL, '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0"}', NULL, 16579, '(0,5)');
INSERT INTO public._penstock_journal VALUES (1798745613035383, 3876655817183835037, 0, 6, 6, 1, 1, false, 'chain', NULL, NULL, '{"id": "log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1"}', NULL, 16579, '(0,6)');
INSERT INTO public._penstock_positions VALUES ('test', 'rows', 'rows', '', 0, 1, 1798745613066445, 'public.rows', 1798745613066445, 7944126371128327220, 1, 1, 1, '', 'nothing', '{"csv": "5fa1da4f9e961a16"}', '{"csv": {"unit": 0, "anchor": "", "version": 1, "identity": "files", "final_unit": 0}}', '{"csv": {"unit": 2, "anchor": "f8a3bbe7a60bae9", "version": 1, "final_unit": 2}}', '{"csv": {"unit": 2, "anchor": "", "version": 1, "final_unit": 2}}', true, '2026-12-31 19:33:33.214254+00');
INSERT INTO public._penstock_positions VALUES ('test', 'keyless', 'keyless', '', 0, 1, 1798745612999130, 'public.keyless', 1798745612999130, 7944126371128327220, 13, 1, 1, '', 'nothing', '{"chain": "3a60d417f3f5cb90", "slots": "b0a9763315d14d6d"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', true, '2026-12-31 19:33:33.238159+00');
INSERT INTO public._penstock_positions VALUES ('test', 'picky', 'picky', '', 0, 1, 1798745613019378, 'public.picky', 1798745613019378, 7944126371128327220, 13, 1, 1, 'odd', 'update', '{"odd": "6709e05041a13862", "chain": "3a60d417f3f5cb90"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', true, '2026-12-31 19:33:33.259409+00');
INSERT INTO public._penstock_positions VALUES ('test', 'newest', 'newest', '', 0, 1, 1798745612982856, 'public.newest', 1798745612982856, 7944126371128327220, 13, 2, 1, 'slot', 'update', '{"chain": "3a60d417f3f5cb90", "slots": "b0a9763315d14d6d"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', true, '2026-12-31 19:33:33.257799+00');
INSERT INTO public._penstock_positions VALUES ('test', 'firsts', 'firsts', '', 0, 1, 1798745613050703, 'public.firsts', 1798745613050703, 7944126371128327220, 8, 1, 1, '', 'nothing', '{"chain": "3a60d417f3f5cb90", "unseen": "a26463b6b5884acf"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', true, '2026-12-31 19:33:33.268195+00');
INSERT INTO public._penstock_positions VALUES ('test', 'newest', 'newest', '', 1, 1, 1798745612982856, 'public.newest', 1798745612982856, 7944126371128327220, 1, 2, 1, 'slot', 'update', '{"chain": "3a60d417f3f5cb90", "slots": "b0a9763315d14d6d"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', false, '2026-12-31 19:33:33.271772+00');
INSERT INTO public._penstock_positions VALUES ('test', 'even', 'even', '', 0, 1, 1798745613035383, 'public.even', 1798745613035383, 7944126371128327220, 7, 1, 1, '', 'nothing', '{"chain": "3a60d417f3f5cb90", "listed": "f75e4d45e7798925"}', '{"chain": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}', '{"chain": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}}', '{"chain": {"unit": 0, "anchor": "", "version": 1, "final_unit": 0}}', true, '2026-12-31 19:33:33.269984+00');
INSERT INTO public._penstock_tables VALUES ('newest', 1, 'public.newest', 'sink', '2026-12-31 19:33:32.967155+00');
INSERT INTO public._penstock_tables VALUES ('_penstock_journal', 1, 'public._penstock_journal', 'journal', '2026-12-31 19:33:32.967155+00');
INSERT INTO public._penstock_tables VALUES ('_penstock_positions', 1, 'public._penstock_positions', 'positions', '2026-12-31 19:33:32.967155+00');
INSERT INTO public._penstock_tables VALUES ('keyless', 1, 'public.keyless', 'sink', '2026-12-31 19:33:32.992469+00');
INSERT INTO public._penstock_tables VALUES ('picky', 1, 'public.picky', 'sink', '2026-12-31 19:33:33.009787+00');
INSERT INTO public._penstock_tables VALUES ('_penstock_dead_letters', 1, 'public._penstock_dead_letters', 'dead letters', '2026-12-31 19:33:33.009787+00');
INSERT INTO public._penstock_tables VALUES ('even', 1, 'public.even', 'sink', '2026-12-31 19:33:33.028745+00');
INSERT INTO public._penstock_tables VALUES ('firsts', 1, 'public.firsts', 'sink', '2026-12-31 19:33:33.044007+00');
INSERT INTO public._penstock_tables VALUES ('rows', 1, 'public.rows', 'sink', '2026-12-31 19:33:33.059512+00');
INSERT INTO public.even VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0');
INSERT INTO public.even VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1');
INSERT INTO public.even VALUES ('log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0');
INSERT INTO public.even VALUES ('log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1');
INSERT INTO public.even VALUES ('log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0');
INSERT INTO public.even VALUES ('log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1');
INSERT INTO public.firsts VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1');
INSERT INTO public.firsts VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2');
INSERT INTO public.firsts VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0');
INSERT INTO public.firsts VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1');
INSERT INTO public.firsts VALUES ('log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2');
INSERT INTO public.firsts VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0');
INSERT INTO public.firsts VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1');
INSERT INTO public.keyless VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1', 1);
INSERT INTO public.keyless VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2', 1);
INSERT INTO public.keyless VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_0', 2);
INSERT INTO public.keyless VALUES ('log_0xf54c7751703247dcc504b6c972682e0a71ae8ff3de5e0123bec3f7f7342aa781_1', 2);
INSERT INTO public.keyless VALUES ('log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0', 0);
INSERT INTO public.keyless VALUES ('log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2', 0);
INSERT INTO public.keyless VALUES ('log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_0', 1);
INSERT INTO public.keyless VALUES ('log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1', 1);
INSERT INTO public.keyless VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0', 2);
INSERT INTO public.keyless VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1', 2);
INSERT INTO public.keyless VALUES ('log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_0', 0);
INSERT INTO public.keyless VALUES ('log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1', 0);
INSERT INTO public.newest VALUES ('log_0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c_1', 0);
INSERT INTO public.newest VALUES ('log_0x0fee6632c6dcf35bd5b433c721a45a54850062b7ca220314bf510abdbb7a7f0e_1', 1);
INSERT INTO public.newest VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1', 2);
INSERT INTO public.picky VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1', 'log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_1');
INSERT INTO public.picky VALUES ('log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2', 'log_0x7d598eb4f757686e827a85595c50ebe903af79f8564c95d9723988b570728351_2');
INSERT INTO public.picky VALUES ('log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0', 'log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_0');
INSERT INTO public.picky VALUES ('log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2', 'log_0x3df5211ab751c2ec19611bf584c4ee34976f45fe99c89d66be1b09a1a9ffe679_2');
INSERT INTO public.picky VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0', 'log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_0');
INSERT INTO public.picky VALUES ('log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1', 'log_0xaf7a0bab27e43efe5c0fe3ef626afa1201a96133808d191a200583aa8d5b5fb5_1');
INSERT INTO public.rows VALUES (1, 'one');
INSERT INTO public.rows VALUES (2, 'two');
INSERT INTO streamling._penstock_changes_b8f8fbe9cad8bb6a OVERRIDING SYSTEM VALUE VALUES (1, 788, 'logged', NULL, NULL);
INSERT INTO streamling._penstock_ledger VALUES (1, '0x1d0f30f1d1ac0afcec68844c549f629cd7f4be86', 1, 1, false, '2026-12-31 19:33:33.213523+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x01a70fde4a17e2456b757f341f5c080267b95d08', 1, 2, false, '2026-12-31 19:33:33.213522+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x1f4069fbd5dfef63475871974da2cc05d33d7a9e', 2, 0, false, '2026-12-31 19:33:33.213519+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x0f710165e4569c76b7f048d10894eff1455f3360', 2, 1, false, '2026-12-31 19:33:33.213529+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x42668ea6cad21e5d4e57a2b87d4b6fb24dfca28c', 3, 0, false, '2026-12-31 19:33:33.213527+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x72c7069d7eabdf85c42e7a28f75fd6a12e6b0342', 3, 2, false, '2026-12-31 19:33:33.213526+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x9f2cf6f80ad6f4d1ef2dfaa85ee560d82a2006cb', 4, 0, false, '2026-12-31 19:33:33.213524+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0xb197af102f4fa3a535981f5b1e9c93e1e32f98a7', 4, 1, false, '2026-12-31 19:33:33.213515+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0x99d62bd854a055aa2c42597321464b1dda24a7f5', 5, 0, false, '2026-12-31 19:33:33.213365+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0xd8611b69d2fc4e995ff6ffd01b6cf795c40d078a', 5, 1, false, '2026-12-31 19:33:33.21352+00');
INSERT INTO streamling._penstock_ledger VALUES (1, '0xe848b57330008cfbe9752a8ff382eb96479c99a2', 6, 1, false, '2026-12-31 19:33:33.213528+00');
INSERT INTO streamling._penstock_populations OVERRIDING SYSTEM VALUE VALUES (1, 'tokens', 'test', 'chain', 1, 'streamling.tokens', 1798745613168502, 2, '{"cursors": {"newest": {"unit": 6, "anchor": "0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c", "version": 1, "final_unit": 0}, "origin": {"unit": -1, "anchor": "", "version": 1, "identity": "chain 31337", "final_unit": -1}}, "definition": "c1231d909cd20c1b"}', -1, 9223372036854775807, 9989, '2026-12-31 19:33:33.211061+00');
INSERT INTO streamling._penstock_tables VALUES ('watched', 1, 'streamling.watched', 'dynamic table', '2026-12-31 19:33:32.254915+00');
INSERT INTO streamling._penstock_tables VALUES ('tokens', 1, 'streamling.tokens', 'dynamic table', '2026-12-31 19:33:32.898832+00');
INSERT INTO streamling._penstock_tables VALUES ('_penstock_populations', 1, 'streamling._penstock_populations', 'populations', '2026-12-31 19:33:32.898832+00');
INSERT INTO streamling._penstock_tables VALUES ('_penstock_ledger', 1, 'streamling._penstock_ledger', 'ledger', '2026-12-31 19:33:32.898832+00');
INSERT INTO streamling.tokens VALUES ('0x99d62bd854a055aa2c42597321464b1dda24a7f5', '2026-12-31 19:33:33.213365+00');
INSERT INTO streamling.tokens VALUES ('0xb197af102f4fa3a535981f5b1e9c93e1e32f98a7', '2026-12-31 19:33:33.213515+00');
INSERT INTO streamling.tokens VALUES ('0x1f4069fbd5dfef63475871974da2cc05d33d7a9e', '2026-12-31 19:33:33.213519+00');
INSERT INTO streamling.tokens VALUES ('0xd8611b69d2fc4e995ff6ffd01b6cf795c40d078a', '2026-12-31 19:33:33.21352+00');
INSERT INTO streamling.tokens VALUES ('0x01a70fde4a17e2456b757f341f5c080267b95d08', '2026-12-31 19:33:33.213522+00');
INSERT INTO streamling.tokens VALUES ('0x1d0f30f1d1ac0afcec68844c549f629cd7f4be86', '2026-12-31 19:33:33.213523+00');
INSERT INTO streamling.tokens VALUES ('0x9f2cf6f80ad6f4d1ef2dfaa85ee560d82a2006cb', '2026-12-31 19:33:33.213524+00');
INSERT INTO streamling.tokens VALUES ('0x72c7069d7eabdf85c42e7a28f75fd6a12e6b0342', '2026-12-31 19:33:33.213526+00');
INSERT INTO streamling.tokens VALUES ('0x42668ea6cad21e5d4e57a2b87d4b6fb24dfca28c', '2026-12-31 19:33:33.213527+00');
INSERT INTO streamling.tokens VALUES ('0xe848b57330008cfbe9752a8ff382eb96479c99a2', '2026-12-31 19:33:33.213528+00');
INSERT INTO streamling.tokens VALUES ('0x0f710165e4569c76b7f048d10894eff1455f3360', '2026-12-31 19:33:33.213529+00');
INSERT INTO streamling.watched VALUES ('0', '2026-12-31 19:33:32.264638+00');
INSERT INTO streamling.watched VALUES ('logged', '2026-12-31 19:33:33.425576+00');
SELECT pg_catalog.setval('streamling._penstock_changes_b8f8fbe9cad8bb6a_id_seq', 1, true);
SELECT pg_catalog.setval('streamling._penstock_populations_id_seq', 1, true);
ALTER TABLE ONLY public._penstock_dead_letters
    ADD CONSTRAINT _penstock_dead_letters_pkey PRIMARY KEY (sink_id, source, unit, route, number);
ALTER TABLE ONLY public._penstock_journal
    ADD CONSTRAINT _penstock_journal_pkey PRIMARY KEY (route, step, number, sink_id);
ALTER TABLE ONLY public._penstock_positions
    ADD CONSTRAINT _penstock_positions_pkey PRIMARY KEY (pipeline, sink, target, shard, writer);
ALTER TABLE ONLY public._penstock_tables
    ADD CONSTRAINT _penstock_tables_pkey PRIMARY KEY (table_name);
ALTER TABLE ONLY public.newest
    ADD CONSTRAINT newest_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY public.picky
    ADD CONSTRAINT picky_pkey PRIMARY KEY (odd);
ALTER TABLE ONLY streamling._penstock_ledger
    ADD CONSTRAINT _penstock_ledger_pkey PRIMARY KEY (population, key);
ALTER TABLE ONLY streamling._penstock_populations
    ADD CONSTRAINT _penstock_populations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY streamling._penstock_populations
    ADD CONSTRAINT _penstock_populations_target_pipeline_source_key UNIQUE (target, pipeline, source);
ALTER TABLE ONLY streamling._penstock_tables
    ADD CONSTRAINT _penstock_tables_pkey PRIMARY KEY (table_name);
ALTER TABLE ONLY streamling.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (value);
ALTER TABLE ONLY streamling.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (value);
CREATE INDEX _penstock_journal_sink_id_source_unit_idx ON public._penstock_journal USING btree (sink_id, source, unit);
CREATE INDEX _penstock_changes_b8f8fbe9cad8bb6a_xid_idx ON streamling._penstock_changes_b8f8fbe9cad8bb6a USING btree (xid);
CREATE INDEX _penstock_ledger_population_unit_index_idx ON streamling._penstock_ledger USING btree (population, unit, index);
CREATE TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_delete AFTER DELETE ON streamling.watched REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a('1');
ALTER TABLE streamling.watched ENABLE ALWAYS TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_delete;
CREATE TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_insert AFTER INSERT ON streamling.watched REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a('1');
ALTER TABLE streamling.watched ENABLE ALWAYS TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_insert;
CREATE TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_truncate AFTER TRUNCATE ON streamling.watched FOR EACH STATEMENT EXECUTE FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a('1');
ALTER TABLE streamling.watched ENABLE ALWAYS TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_truncate;
CREATE TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_update AFTER UPDATE ON streamling.watched REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a('1');
ALTER TABLE streamling.watched ENABLE ALWAYS TRIGGER _penstock_changes_b8f8fbe9cad8bb6a_update;
REVOKE ALL ON FUNCTION streamling._penstock_changes_b8f8fbe9cad8bb6a() FROM PUBLIC;

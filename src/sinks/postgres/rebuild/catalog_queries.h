#pragma once

// What a table has besides its rows, as `ShadowTable::ask` reads it. Most give steps: a subject for
// messages, and the statement that gives the same to the new table.

#include <string_view>

namespace penstock::sinks::pg::queries {

inline constexpr std::string_view kColumns = R"(
    SELECT attname, format_type(atttypid, atttypmod),
           ' COLLATE ' || nullif(attcollation, 0)::regcollation::text, attnotnull,
           pg_get_expr(adbin, adrelid), attgenerated
    FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = {old} AND attnum > 0 AND NOT attisdropped ORDER BY attnum)";

// Whatever depends on the table, unless it is known to be carried over.
inline constexpr std::string_view kWouldBeLost = R"(
    SELECT replace(pg_describe_object(classid, objid, 0), 'rule _RETURN on ', '')
    FROM pg_catalog.pg_depend
    WHERE (refclassid = 'pg_class'::regclass AND refobjid = {old} OR refclassid = 'pg_type'::regclass
           AND refobjid IN (SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE typrelid = {old}))
      AND NOT CASE classid
        WHEN 'pg_type'::regclass THEN deptype = 'i'
        WHEN 'pg_class'::regclass THEN objid = {old} OR
            (SELECT relkind IN ('i', 'I', 't') FROM pg_class WHERE oid = objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid = {old} FROM pg_attrdef WHERE oid = objid)
        WHEN 'pg_policy'::regclass THEN (SELECT polrelid = {old} FROM pg_policy WHERE oid = objid)
        WHEN 'pg_trigger'::regclass THEN (SELECT tgisinternal FROM pg_trigger WHERE oid = objid)
        WHEN 'pg_constraint'::regclass THEN
            (SELECT conrelid = {old} AND confrelid <> {old} FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_rewrite'::regclass THEN
            (SELECT relkind = 'v' AND rulename = '_RETURN'
             FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE r.oid = objid)
        ELSE false END
    UNION SELECT 'its partitioning' FROM pg_class WHERE oid = {old} AND relkind = 'p'
    UNION SELECT 'its place under ' || inhparent::regclass FROM pg_inherits WHERE inhrelid = {old}
    UNION SELECT 'its security labels' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = {old}
    UNION SELECT format('its place in publication %I', pubname) FROM pg_publication_tables
          WHERE (schemaname, tablename) = (SELECT nspname, relname FROM pg_class c
                JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {old})
    ORDER BY 1)";

// They hold while the shadow table is filled, so it rejects what the live one would.
inline constexpr std::string_view kConstraintSteps = R"(
    SELECT format('the constraint %I', conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s', {shadow}, conname, pg_get_constraintdef(oid))
    FROM pg_catalog.pg_constraint WHERE conrelid = {old} AND contype IN ('c', 'f') ORDER BY conname)";

inline constexpr std::string_view kStorageSteps = R"(
    SELECT 'the storage parameters',
           format('ALTER TABLE %s SET (%s%I = %L)', {shadow},
                  CASE WHEN c.oid <> {old} THEN 'toast.' END, option_name, option_value)
    FROM pg_catalog.pg_class c, pg_options_to_table(reloptions)
    WHERE c.oid IN ({old}, (SELECT reltoastrelid FROM pg_class WHERE oid = {old}))
    UNION ALL SELECT 'the tablespace', format('ALTER TABLE %s SET TABLESPACE %I', {shadow}, spcname)
    FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = {old}
    UNION ALL SELECT format('the settings of the column %I', attname),
           format('ALTER TABLE %s ALTER %I SET %s', {shadow}, attname, setting)
    FROM pg_attribute a JOIN pg_attribute b USING (attname, atttypid), LATERAL (
      SELECT 'STORAGE ' || (ARRAY['PLAIN', 'EXTERNAL', 'MAIN', 'EXTENDED'])[strpos('pemx', a.attstorage::text)]
      WHERE a.attstorage <> b.attstorage
      UNION ALL SELECT 'COMPRESSION ' || CASE a.attcompression WHEN 'l' THEN 'lz4' ELSE 'pglz' END
      WHERE a.attcompression <> b.attcompression
      UNION ALL SELECT format('(%I = %L)', option_name, option_value) FROM pg_options_to_table(a.attoptions)
    ) AS settings (setting)
    WHERE a.attrelid = {old} AND b.attrelid = {shadow}::regclass)";

// Default privileges must not open the new table to those who may not read the live one.
inline constexpr std::string_view kRevokeSteps = R"(
    SELECT DISTINCT 'the grants', format('REVOKE ALL ON %s FROM %s', {shadow},
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_catalog.pg_class, aclexplode(relacl) WHERE oid = {shadow}::regclass AND grantee <> relowner)";

// Until the swap, the copy of an index is named by its original's oid. The third column has the
// columns of one that can be a sink's key.
inline constexpr std::string_view kMissingIndexSteps = R"(
    SELECT format('the index %I', i.relname),
           CASE WHEN k.oid IS NOT NULL THEN
             format('ALTER TABLE %s ADD CONSTRAINT %I %s', {shadow}, copy, pg_get_constraintdef(k.oid))
           ELSE format('CREATE %s %I ON %s', kind, copy, {shadow}) || substr(pg_get_indexdef(i.oid),
             1 + length(format('CREATE %s %I ON %I.%I', kind, i.relname, nspname, t.relname))) END
           || coalesce((SELECT format('; ALTER INDEX %I.%I SET TABLESPACE %I', nspname, copy, spcname)
                        FROM pg_tablespace WHERE oid = i.reltablespace), ''),
           (SELECT string_agg(attname, ',' ORDER BY attname::text COLLATE "C") FROM pg_attribute
            WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
              AND indisunique AND indpred IS NULL AND indexprs IS NULL)
    FROM pg_catalog.pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    JOIN pg_namespace n ON n.oid = t.relnamespace
    LEFT JOIN pg_constraint k ON conindid = i.oid AND conrelid = t.oid AND contype IN ('p', 'u', 'x'),
    LATERAL (SELECT '_penstock_index_' || i.oid AS copy,
                    CASE WHEN indisunique THEN 'UNIQUE INDEX' ELSE 'INDEX' END AS kind) AS named
    WHERE indrelid = {old} AND indisvalid AND to_regclass(format('%I.%I', nspname, copy)) IS NULL
    ORDER BY i.oid)";

inline constexpr std::string_view kSpareIndexSteps = R"(
    SELECT 'the indexes', CASE WHEN EXISTS (
             SELECT FROM pg_constraint WHERE conindid = c.oid AND conrelid = indrelid)
           THEN format('ALTER TABLE %s DROP CONSTRAINT %I', {shadow}, relname)
           ELSE format('DROP INDEX %s', c.oid::regclass) END
    FROM pg_catalog.pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = {shadow}::regclass AND starts_with(relname, '_penstock_index_') AND relname NOT IN (
      SELECT '_penstock_index_' || indexrelid FROM pg_index WHERE indrelid = {old}))";

// A view that is replaced keeps its grants and dependants. Later ones come first, as their readers
// lock them first.
inline constexpr std::string_view kViewSteps = R"(
    SELECT format('the view %s', v.oid::regclass),
           format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
                  (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
                   FROM pg_options_to_table(reloptions)), pg_get_viewdef(v.oid))
    FROM pg_catalog.pg_class v WHERE relkind = 'v' AND v.oid IN (
      SELECT ev_class FROM pg_depend JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
      WHERE refclassid = v.tableoid AND refobjid = {old})
    ORDER BY v.oid DESC)";

// These are read before the swap, and run once the new table has the name.
inline constexpr std::string_view kFinishingSteps = R"(
    WITH old AS (SELECT *, relnamespace::regnamespace::text AS schema FROM pg_catalog.pg_class WHERE oid = {old}),
    kept AS (SELECT a.* FROM pg_attribute a JOIN pg_attribute b USING (attname)
             WHERE a.attrelid = {old} AND b.attrelid = {shadow}::regclass AND a.attnum > 0
               AND NOT a.attisdropped),
    copied AS (SELECT x.*, i.relname AS name, c.relname AS copy, schema
               FROM old, pg_index x JOIN pg_class i ON i.oid = indexrelid
               JOIN pg_class c ON c.relname = '_penstock_index_' || i.oid AND c.relnamespace = i.relnamespace
               WHERE indrelid = {old}),
    granted AS (SELECT '' AS columns, g.* FROM old, aclexplode(relacl) g
                UNION ALL SELECT format(' (%I)', attname), g.* FROM kept, aclexplode(attacl) g),
    step (rank, subject, statement) AS (
      SELECT 1, 'the owner', format('ALTER TABLE %s OWNER TO %s', {live}, relowner::regrole) FROM old
      UNION ALL SELECT 2, 'the grants', format('REVOKE ALL ON %s FROM %s', {live}, relowner::regrole)
      FROM old WHERE relacl IS NOT NULL
      UNION ALL SELECT 3, 'the grants', format('GRANT %s%s ON %s TO %s%s', privilege_type, columns, {live},
          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM granted
      UNION ALL SELECT 4, format('the index %I', name), concat(
          format('ALTER INDEX %s.%I RENAME TO %I;', schema, copy, name),
          CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I;', {live}, name) END,
          CASE WHEN indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I;', {live}, name) END,
          format('COMMENT ON INDEX %s.%I IS %L', schema, name, obj_description(indexrelid, 'pg_class')))
      FROM copied
      UNION ALL SELECT 5, 'the key', format('ALTER INDEX %s RENAME TO %I', indexrelid::regclass, name)
      FROM old, pg_index JOIN pg_class c ON c.oid = indexrelid,
           LATERAL (SELECT (old.relname || CASE WHEN indisprimary THEN '_pkey' ELSE '_key' END)::name) AS usual (name)
      WHERE indrelid = {shadow}::regclass AND starts_with(c.relname, '_penstock_rebuild_')
        AND name <> old.relname AND name NOT IN (SELECT name FROM copied) AND NOT EXISTS (
          SELECT FROM pg_class taken WHERE taken.relname = name AND taken.relnamespace = old.relnamespace
            AND taken.oid NOT IN (SELECT indexrelid FROM pg_index WHERE indrelid = {old}))
      UNION ALL SELECT 4, 'the constraints', format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', {live}, k.conname,
          coalesce((SELECT conname FROM pg_constraint JOIN kept ON attnum = conkey[1]
                    WHERE conrelid = {old} AND contype = 'n' AND kept.attname = a.attname),
                   format('%s_%s_not_null', left(relname, 20), left(a.attname, 30))))
      FROM old, pg_constraint k JOIN pg_attribute a ON (attrelid, attnum) = (conrelid, conkey[1])
      WHERE conrelid = {shadow}::regclass AND contype = 'n'
      UNION ALL SELECT 5, 'the replica identity', format('ALTER TABLE %s REPLICA IDENTITY %s', {live},
          CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END) FROM old WHERE relreplident IN ('f', 'n')
      UNION ALL SELECT 5, 'the comment', format('COMMENT ON TABLE %s IS %L', {live}, obj_description(oid, 'pg_class')) FROM old
      UNION ALL SELECT 5, 'the comments', format('COMMENT ON COLUMN %s.%I IS %L', {live}, attname, note)
      FROM kept, col_description(attrelid, attnum) AS note WHERE note IS NOT NULL
      UNION ALL SELECT 5, 'the comments', format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, {live}, note)
      FROM pg_constraint, obj_description(oid, 'pg_constraint') AS note
      WHERE conrelid = {old} AND note IS NOT NULL AND (contype IN ('c', 'f') OR conname IN (SELECT name FROM copied))
      UNION ALL SELECT 5, 'the statistics', format('ALTER TABLE %s ALTER %I SET STATISTICS %s', {live}, attname, attstattarget)
      FROM kept WHERE attstattarget >= 0
      UNION ALL SELECT 6, format('the policy %I', policyname),
          format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', policyname, {live}, permissive, cmd,
                 (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) AS role),
                 'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')')
      FROM old JOIN pg_namespace n ON n.oid = relnamespace
      JOIN pg_policies ON (schemaname, tablename) = (nspname, relname)
      UNION ALL SELECT 6, 'row security', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', {live})
      FROM old WHERE relrowsecurity
      UNION ALL SELECT 6, 'row security', format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', {live})
      FROM old WHERE relforcerowsecurity)
    SELECT subject, statement FROM step ORDER BY rank)";

}  // namespace penstock::sinks::pg::queries

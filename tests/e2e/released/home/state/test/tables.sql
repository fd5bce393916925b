BEGIN TRANSACTION;
CREATE TABLE keys (
         name TEXT, key TEXT, unit INTEGER, idx INTEGER, PRIMARY KEY (name, key)) WITHOUT ROWID;
INSERT INTO "keys" VALUES('seen','d',1,1);
INSERT INTO "keys" VALUES('seen','1',1,2);
INSERT INTO "keys" VALUES('seen','3',2,0);
INSERT INTO "keys" VALUES('seen','9',2,1);
INSERT INTO "keys" VALUES('seen','4',3,2);
INSERT INTO "keys" VALUES('seen','b',5,0);
INSERT INTO "keys" VALUES('seen','a',5,1);
CREATE TABLE tables (
         name TEXT PRIMARY KEY, edits INTEGER NOT NULL DEFAULT 0,
         epoch INTEGER NOT NULL DEFAULT 0, progress TEXT,
         settled_unit INTEGER NOT NULL DEFAULT -1, settled_index INTEGER NOT NULL DEFAULT 0);
INSERT INTO "tables" VALUES('seen',0,1,'{"definition":"67c0f1ea4beb062b","cursors":{"newest":{"version":1,"unit":6,"final_unit":0,"anchor":"0x4800f37caae506ae4fc840ea70ef003d73f45d71309b167b29c53050ee50868c"},"origin":{"version":1,"unit":-1,"final_unit":-1,"anchor":"","identity":"chain 31337"}}}',-1,9223372036854775807);
CREATE INDEX keys_by_position ON keys (name, unit, idx);
COMMIT;
PRAGMA user_version = 1;

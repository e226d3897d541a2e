CREATE TABLE IF NOT EXISTS "onceward_records" (
  scope      bytea    NOT NULL,
  id         bytea    NOT NULL,
  format     smallint NOT NULL,
  attempt    bytea    NOT NULL,
  input      bytea    NOT NULL,
  outcome    bytea,
  created_at bigint   NOT NULL,
  expires_at bigint   NOT NULL,
  PRIMARY KEY (scope, id)
);
CREATE INDEX IF NOT EXISTS "onceward_records_expiry" ON "onceward_records" (expires_at);
INSERT INTO onceward_records VALUES ('\x61636d65', '\x7061796d656e742d31', 1, '\x7477656c7665206279746573', '\xa577ddac20e1658cad5cd7165d05d5c6', '\x767b224e756d626572223a22522d31227d', 1790000000000, 7258118400000);
INSERT INTO onceward_records VALUES ('\x', '\x7061796d656e742d32', 1, '\x7477656c7665206279746573', '\x00000000000000000000000000000000', '\x66086465636c696e65646e6f2066756e6473', 1790000000000, 7258118400000);

-- The certificate that each rtsps:// or https:// server, as host:port, is trusted with.
CREATE TABLE certificates (server TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) STRICT;

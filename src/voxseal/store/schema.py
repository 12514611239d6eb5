"""The tables, and the format's version. On SQLite, `cells` adds padding to some."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT = 2
"""Format 1 has no search blocks or padding, one generation, two bands and tokens not sealed."""

metadata = MetaData()

# SQLite keeps rows in key order only for a key whose type is spelt INTEGER.
Revision = BigInteger().with_variant(Integer, "sqlite")

header = Table(
    "voxseal_header",
    metadata,
    Column("format", Integer, nullable=False),
    Column("store_id", LargeBinary, primary_key=True),
    Column("epoch", Integer, nullable=False),
    Column("wrapped_keys", LargeBinary, nullable=False),
    Column("sealed_state", LargeBinary, nullable=False),
)

# A row for each generation. The header names it by the digest of its record.
model = Table(
    "voxseal_model",
    metadata,
    Column("sealed_record", LargeBinary, nullable=False),
    Column("sealed_archive", LargeBinary),
)

# A record's id is the revision that wrote it. With the log of removals, that lets each process
# bring its index up to date by reading only what changed.
records = Table(
    "voxseal_records",
    metadata,
    Column("id", Revision, primary_key=True, autoincrement=False),
    Column("tag", LargeBinary, nullable=False, unique=True),
    Column("sealed", LargeBinary, nullable=False),
)

search_blocks = Table(
    "voxseal_search_blocks",
    metadata,
    Column("id", Revision, primary_key=True, autoincrement=False),
    Column("sealed", LargeBinary, nullable=False),
)

removals = Table(
    "voxseal_removals",
    metadata,
    Column("revision", Revision, primary_key=True, autoincrement=False),
    Column("record_id", BigInteger, nullable=False),
)

# The service's tables. Times are seconds since 1970.

# A revoked token keeps its row, which the audit log refers to, and loses its digest.
tokens = Table(
    "voxseal_tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary),
    Column("scopes", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

# The subject is the tag of a name, enrolled or not, or the id of a token.
attempts = Table(
    "voxseal_attempts",
    metadata,
    Column("subject", LargeBinary, primary_key=True),
    Column("failures", Double, nullable=False),
    Column("failed_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

audit_log = Table(
    "voxseal_audit_log",
    metadata,
    Column("at", Double, nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("token_id", Text, nullable=False),
    Column("tag", LargeBinary),
)

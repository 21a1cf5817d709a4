"""The tables of a store.

A row's `key` is its agent's number times 2^53, plus the decision's number or the event's position.
So each agent's rows lie together and in order, with no index.
"""

VERSION = 2
APPLICATION = 0x52674C73
SPAN = 2**53

SCHEMA = (
    # The first `counted` decisions have their numbers as ids.
    """CREATE TABLE agents (
        number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, settings BLOB NOT NULL,
        revisions TEXT NOT NULL, counted INTEGER NOT NULL DEFAULT 0)""",
    # `seen` is the key of the last event that the deciding process knew of. `alias` is for a
    # caller's own id, `unit` for whose decision it is, and `detail` for JSON such as a slate's
    # chances or known costs.
    """CREATE TABLE decision_rows (
        key INTEGER PRIMARY KEY, id INTEGER NOT NULL, time REAL NOT NULL, seen INTEGER NOT NULL,
        action TEXT NOT NULL, vector INTEGER NOT NULL, probability REAL, density INTEGER NOT NULL,
        full_support INTEGER NOT NULL, allowed TEXT, context TEXT, ticket BLOB NOT NULL,
        alias TEXT, unit TEXT, detail TEXT)""",
    "CREATE UNIQUE INDEX one_alias ON decision_rows (alias, key >> 53) WHERE alias IS NOT NULL",
    "CREATE INDEX by_unit ON decision_rows (unit) WHERE unit IS NOT NULL",
    # `stamp` is the time in nanoseconds, and tells this history from a restored one. `closed`
    # counts the decisions closed so far. `detail` is for JSON such as costs or a slate's rewards.
    """CREATE TABLE event_rows (
        key INTEGER PRIMARY KEY, stamp INTEGER NOT NULL, closed INTEGER NOT NULL,
        kind INTEGER NOT NULL, decision_key INTEGER, reward REAL, change BLOB, detail TEXT,
        CHECK ((kind < 3) = (decision_key IS NOT NULL)))""",
    "CREATE UNIQUE INDEX one_outcome ON event_rows (decision_key)",
    # For what reaches an open decision before the one event that closes it.
    """CREATE TABLE partial_rewards (
        decision_key INTEGER NOT NULL, name TEXT NOT NULL, reward REAL, detail TEXT,
        PRIMARY KEY (decision_key, name)) WITHOUT ROWID""",
    # `rewards` is set for a refit, and null for a whole learner. No decision before the number
    # `oldest` was open. Parts are written one by one, so that other writers get their turns.
    """CREATE TABLE snapshots (
        number INTEGER PRIMARY KEY AUTOINCREMENT, agent INTEGER NOT NULL,
        position INTEGER NOT NULL, rewards INTEGER, oldest INTEGER NOT NULL,
        complete INTEGER NOT NULL)""",
    """CREATE TABLE snapshot_parts (
        snapshot INTEGER NOT NULL, part INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (snapshot, part))""",
    # What users query.
    f"""CREATE VIEW decisions AS
        SELECT id, time, action, probability, allowed, full_support, context, ticket
        FROM decision_rows WHERE key < {SPAN} ORDER BY key""",
    f"""CREATE VIEW events AS
        SELECT e.key AS seq, kind, d.id AS decision, reward, change
        FROM event_rows e LEFT JOIN decision_rows d ON d.key = decision_key
        WHERE e.key < {SPAN} AND kind < 4""",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)

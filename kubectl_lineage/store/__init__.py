"""The local SQLite store: schema, migrations and queries."""

"""The one database: connections, transactions, migrations and claims."""

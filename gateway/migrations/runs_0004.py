"""A verdict for each waiting call, the agent that asked, and the decision on a run that is yet to be resumed."""

import sqlalchemy as sa
from alembic import op

revision = "runs_0004"
down_revision = "runs_0003"


def upgrade() -> None:
    op.add_column("pauses", sa.Column("agent", sa.Text))
    op.add_column("pauses", sa.Column("decided_at", sa.Double))
    op.add_column("pauses", sa.Column("verdicts", sa.LargeBinary))
    op.create_index("pauses_by_decision", "pauses", ["decided_at"])
    op.add_column("runs", sa.Column("decision", sa.Text))
    op.execute("UPDATE pauses SET agent = (SELECT agent FROM runs WHERE runs.id = pauses.run_id)")

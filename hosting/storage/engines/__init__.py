"""What differs between the two databases: how to connect, and what their errors mean."""

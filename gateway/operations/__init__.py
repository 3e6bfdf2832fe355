"""What a person can ask or do, shared by the API and the commands."""

"""The loop that reads, answers, learns and commits, and what it needs of connectors, retries and threads."""

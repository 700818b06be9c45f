"""What learns between refits: from each label as it comes, and from each batch of records with no label."""

"""From format 1 to format 2: label queries and default labels."""

"""From format 1 to format 2: offsets, joins, the index and the scorers' reports."""

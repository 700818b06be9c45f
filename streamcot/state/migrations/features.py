"""From format 1 to format 2: feature maps and term vocabularies."""

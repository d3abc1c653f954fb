"""Each page's module has `generate_blocks`, which yields its Markdown paragraphs and tables."""

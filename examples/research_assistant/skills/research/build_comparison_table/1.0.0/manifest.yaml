name: build_comparison_table
version: 1.0.0
description: Compares several web pages side by side in a table, showing how they differ on each aspect.
not_suitable_for: [The gist of a single page; use web_page_summarize.]
tags: [research, writing]
input_schema:
  urls: {type: array, items: string, minItems: 2}
  aspects: {type: array, items: string, minItems: 1}
output_schema: {titles: "string[]", missing: "string[]", markdown: string}
output_summary: "Table of $titles in field markdown; nothing found on $missing"
dependencies: [fetch_webpage@1.0.0]
timeout_seconds: 120
should_trigger: [Compare these three products side by side]
should_not_trigger: [What do we already know about batteries?]

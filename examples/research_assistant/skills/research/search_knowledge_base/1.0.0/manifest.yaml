name: search_knowledge_base
version: 1.0.0
description: Searches the knowledge base of pages read earlier, to recall what we already know about a topic.
not_suitable_for: [A page that has not been read yet; use fetch_webpage.]
tags: [research, memory]
input_schema:
  query: string
output_schema:
  best: "string[]"
  results: {type: array, items: {url: string, title: string, passage: string}}
output_summary: [best]
idempotent: true
should_trigger: [What do we already know about batteries?]
should_not_trigger: [Save the report to a file]

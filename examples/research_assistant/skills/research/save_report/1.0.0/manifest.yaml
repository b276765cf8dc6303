name: save_report
version: 1.0.0
description: Saves findings as a Markdown report, writing a new file to keep.
not_suitable_for: [Looking up what was read earlier; use search_knowledge_base.]
tags: [research, writing]
input_schema:
  title: string
  paragraphs: {type: array, items: string, default: [], description: Plain text}
  table: {type: string, default: "", description: Markdown}
output_schema: {name: string, path: string}
should_trigger: [Save the report to a file]
should_not_trigger: [Summarize this article for me]

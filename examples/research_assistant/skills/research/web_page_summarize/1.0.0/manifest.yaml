name: web_page_summarize
version: 1.0.0
description: Summarizes the web page or article at a URL, giving its gist and key points.
not_suitable_for: [An exact figure or quotation; use fetch_webpage.]
tags: [research, web]
input_schema:
  url: string
  summary_length: {type: integer, minimum: 100, maximum: 500, default: 200}
output_schema: {title: string, summary: string, key_points: "string[]", source_url: string}
output_summary: [title, summary]
dependencies: [fetch_webpage@1.0.0]
timeout_seconds: 60
should_trigger: [Summarize this article for me]
should_not_trigger: [Quote the exact figure for capacity from this web page]

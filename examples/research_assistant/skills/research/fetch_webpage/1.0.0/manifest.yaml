name: fetch_webpage
version: 1.0.0
description: Reads the full text of a web page at a URL, to find an exact figure, fact or quotation.
not_suitable_for: [A summary or the gist of a page; use web_page_summarize.]
tags: [research, web]
input_schema:
  url: string
  find: {type: string, default: "", description: Words to look for}
output_schema: {title: string, url: string, words: integer, passages: "string[]", text: string}
output_summary: [title, words, passages]
idempotent: true
timeout_seconds: 20
should_trigger: [Quote the exact figure for capacity from this web page]
should_not_trigger: [Summarize this article for me]

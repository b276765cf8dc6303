name: compare-and-report
description: Summarize some pages, compare them, and save a report.
input_schema:
  topic: string
  urls: "string[]"
  aspects: "string[]"
steps:
  - id: known
    skill: search_knowledge_base
    input: {query: $input.topic}
  - id: pages
    skill: web_page_summarize
    after: [known]
    for_each: $input.urls
    input: {url: $item}
  - id: table
    skill: build_comparison_table
    input: {urls: $pages.*.source_url, aspects: $input.aspects}
  - id: report
    skill: save_report
    input: {title: $input.topic, paragraphs: $pages.*.summary, table: $table.markdown}
output: {report: $report.path, remembered: $known.best}

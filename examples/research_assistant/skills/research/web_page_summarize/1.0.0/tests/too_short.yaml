input: {url: unused, summary_length: 10}
error: invalid_input

input: {query: 'batteries" OR *'}
output: {best: [], results: []}

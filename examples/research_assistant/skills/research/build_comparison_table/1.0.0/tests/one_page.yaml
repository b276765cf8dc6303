input: {urls: [unused], aspects: [price]}
error: invalid_input
